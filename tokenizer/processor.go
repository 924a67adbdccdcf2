package tokenizer

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// processor is the post-processor: it puts special tokens around one text or two.
type processor struct {
	single, pair []slot
	// trims has an entry for each step that takes spaces out of offsets: whether the step spares a first space.
	trims []bool
}

// slot is one of the texts, or special tokens.
type slot struct {
	text   int // 0, 1 or none
	ids    []int
	typeID int
}

type templateItem struct {
	Sequence, SpecialToken *struct {
		ID     string `json:"id"`
		TypeID int    `json:"type_id"`
	}
}

func newProcessor(sequence *step) (processor, error) {
	p := processor{single: []slot{{text: 0}}, pair: []slot{{text: 0}, {text: 1, typeID: 1}}}
	hasTemplate := false
	for _, s := range sequence.flattened() {
		if hasTemplate && (s.Type != "ByteLevel" || isOn(s.TrimOffsets)) {
			return p, unsupported("the post-processor %q after one that adds tokens", s.Type)
		}
		if (s.Type == "ByteLevel" || s.Type == "RobertaProcessing") && isOn(s.TrimOffsets) {
			p.trims = append(p.trims, isOn(s.AddPrefixSpace))
		}
		var err error
		switch s.Type {
		case "ByteLevel":
			continue
		case "BertProcessing", "RobertaProcessing":
			err = p.readFixed(s)
		case "TemplateProcessing":
			if p.single, err = s.readTemplate(s.Single, "A"); err == nil {
				p.pair, err = s.readTemplate(s.Pair, "A", "B")
			}
		default:
			err = unsupported("the post-processor %q", s.Type)
		}
		if err != nil {
			return p, err
		}
		hasTemplate = true
	}
	return p, nil
}

func (p *processor) readFixed(s *step) error {
	var ids []int
	for _, pair := range [][]any{s.CLS, s.SEP} {
		if len(pair) == 2 {
			if id, ok := pair[1].(float64); ok && id >= 0 && id < maxVocabulary {
				ids = append(ids, int(id))
			}
		}
	}
	if len(ids) != 2 {
		return fmt.Errorf("%s needs a token and its id for each of cls and sep", s.Type)
	}
	p.surround(ids[0], ids[1], s.Type == "RobertaProcessing")
	return nil
}

// surround sets BERT's templates, or RoBERTa's.
func (p *processor) surround(first, separator int, isRoBERTa bool) {
	sep := slot{text: none, ids: []int{separator}}
	p.single = []slot{{text: none, ids: []int{first}}, {text: 0}, sep}
	if isRoBERTa {
		p.pair = append(p.single[:3:3], sep, slot{text: 1}, sep)
	} else {
		p.pair = append(p.single[:3:3], slot{text: 1, typeID: 1}, slot{none, sep.ids, 1})
	}
}

func (s *step) readTemplate(items []templateItem, texts ...string) (slots []slot, err error) {
	for i, item := range items {
		before := len(slots)
		for text, name := range texts {
			if item.Sequence != nil && item.Sequence.ID == name {
				slots = append(slots, slot{text: text, typeID: item.Sequence.TypeID})
			}
		}
		if item.SpecialToken != nil {
			if special, ok := s.SpecialTokens[item.SpecialToken.ID]; ok {
				slots = append(slots, slot{none, special.IDs, item.SpecialToken.TypeID})
			}
		}
		if len(slots) == before {
			return nil, fmt.Errorf("item %d of the post-processor's template is neither a text nor one of its special tokens", i)
		}
	}
	return slots, nil
}

// trim takes the spaces at a token's ends out of its span.
func (p *processor) trim(text, token string, span Span, isFirst bool) Span {
	isBlank := func(r rune) bool { return r == characterOfByte[' '] || isSpace(r) }
	for _, sparesFirst := range p.trims {
		leading := utf8.RuneCountInString(token[:runOf(token, isBlank)])
		trailing := utf8.RuneCountInString(token[len(strings.TrimRightFunc(token, isBlank)):])
		if sparesFirst && leading == 1 && (isFirst || span.Start == 0) {
			leading = 0
		}
		for ; leading > 0 && span.Start < span.End; leading-- {
			_, size := utf8.DecodeRuneInString(text[span.Start:])
			span.Start += size
		}
		for ; trailing > 0 && span.Start < span.End; trailing-- {
			_, size := utf8.DecodeLastRuneInString(text[:span.End])
			span.End -= size
		}
	}
	return span
}
