package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// A decoder starts a stage, which turns tokens into others and gives them to emit.
type decoder func(emit func(string)) stage

type stage struct {
	add func(token string)
	end func() // gives out what is held back; may be nil
}

func newDecoders(sequence *step) (decoders []decoder, err error) {
	if sequence == nil {
		return []decoder{eachToken(spaceBetween)}, nil
	}
	// After Fuse or ByteLevel there is just one token, the whole text. Here it still comes in parts.
	isFused := false
	for _, s := range sequence.flattened() {
		switch {
		case s.Type == "Fuse":
			isFused = true
			continue
		case isFused && s.Type == "Strip" && s.Stop == 0:
			decoders = append(decoders, s.stripStartOfText)
			continue
		case isFused:
			decoders = append(decoders, gather)
		}
		next, err := newDecoder(s)
		if err != nil {
			return nil, err
		}
		decoders = append(decoders, next)
		isFused = s.Type == "ByteLevel"
	}
	return decoders, nil
}

func newDecoder(s *step) (decoder, error) {
	switch s.Type {
	case "ByteLevel":
		return decodeBytes, nil
	case "ByteFallback":
		return decodeByteTokens, nil
	case "BPEDecoder":
		return s.decodeSuffixes, nil
	case "WordPiece":
		return eachToken(s.joinWordPiece), nil
	case "Strip":
		return eachToken(s.stripToken), checkCharacter("content", s.Content)
	case "Metaspace":
		scheme, err := s.prependScheme()
		return eachToken(func(token string, isFirst bool) string {
			if isFirst && scheme != prependNever {
				return strings.ReplaceAll(token, s.Replacement, "")
			}
			return strings.ReplaceAll(token, s.Replacement, " ")
		}), err
	case "Replace":
		find, err := s.Pattern.compile()
		return eachToken(func(token string, _ bool) string { return newPiece(token).replaced(find, s.Content).text }), err
	}
	return nil, unsupported("the decoder %q", s.Type)
}

func eachToken(change func(token string, isFirst bool) string) decoder {
	return func(emit func(string)) stage {
		isFirst := true
		return stage{add: func(token string) {
			emit(change(token, isFirst))
			isFirst = false
		}}
	}
}

// gather makes one token of all.
func gather(emit func(string)) stage {
	var all strings.Builder
	return stage{func(token string) { all.WriteString(token) }, func() { emit(all.String()) }}
}

func spaceBetween(token string, isFirst bool) string {
	if isFirst {
		return token
	}
	return " " + token
}

// englishCleanups are made in this order, within each token.
var englishCleanups = [][2]string{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"}, {" n't", "n't"}, {" 'm", "'m"},
	{" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

func (s *step) joinWordPiece(token string, isFirst bool) string {
	if rest, continues := strings.CutPrefix(token, s.Prefix); continues && !isFirst {
		token = rest
	} else {
		token = spaceBetween(token, isFirst)
	}
	if s.Cleanup {
		for _, cleanup := range englishCleanups {
			token = strings.ReplaceAll(token, cleanup[0], cleanup[1])
		}
	}
	return token
}

func (s *step) stripToken(token string, _ bool) string {
	for range min(s.Start, len(token)) {
		token = strings.TrimPrefix(token, s.Content)
	}
	for range min(s.Stop, len(token)) {
		token = strings.TrimSuffix(token, s.Content)
	}
	return token
}

func (s *step) stripStartOfText(emit func(string)) stage {
	left := s.Start
	return stage{add: func(part string) {
		for ; left > 0 && part != ""; left-- {
			rest, found := strings.CutPrefix(part, s.Content)
			if !found || rest == part {
				left = 0
			}
			part = rest
		}
		emit(part)
	}}
}

// decodeSuffixes turns the mark of a word's end into a space, but in the last token.
func (s *step) decodeSuffixes(emit func(string)) stage {
	var held *string
	release := func(replacement string) {
		if held != nil {
			emit(strings.ReplaceAll(*held, s.Suffix, replacement))
		}
	}
	add := func(token string) {
		release(" ")
		held = &token
	}
	return stage{add, func() { release("") }}
}

// decodeByteTokens joins each run of tokens such as <0xE2>. If a run is not UTF-8, none of it counts.
func decodeByteTokens(emit func(string)) stage {
	var run []byte
	endRun := func() {
		if !utf8.Valid(run) {
			for range run {
				emit(string(utf8.RuneError))
			}
		} else if len(run) > 0 {
			emit(string(run))
		}
		run = run[:0]
	}
	add := func(token string) {
		if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && strings.HasSuffix(token, ">") {
			if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
				run = append(run, byte(b))
				return
			}
		}
		endRun()
		emit(token)
	}
	return stage{add, endRun}
}

// decodeBytes undoes GPT-2's spelling of bytes. What is not UTF-8 becomes U+FFFD, once for each maximal subpart.
func decodeBytes(emit func(string)) stage {
	var held []byte
	add := func(token string) {
		held = appendBytes(held, token)
		var text strings.Builder
		at := 0
		for utf8.FullRune(held[at:]) {
			r, size := utf8.DecodeRune(held[at:])
			for r == utf8.RuneError && !utf8.FullRune(held[at:min(at+size+1, len(held))]) {
				size++
			}
			text.WriteRune(r)
			at += size
		}
		held = append(held[:0], held[at:]...)
		emit(text.String())
	}
	end := func() {
		if len(held) > 0 {
			emit(string(utf8.RuneError))
		}
	}
	return stage{add, end}
}
