package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1 << 16}}

// post sends what OpenAI's client would.
func post(random *rand.Rand) sample {
	path := "/v1/embeddings"
	body := fmt.Sprintf(`{"model":%q,"input":%q,"encoding_format":"base64"}`, *model, randomText(random))
	if *chatTokens > 0 {
		path = "/v1/chat/completions"
		body = fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}],"max_tokens":%d,"temperature":0,`+
			`"stream":true,"stream_options":{"include_usage":true}}`, *model, randomText(random), *chatTokens)
	}
	start := time.Now()
	response, err := client.Post(*url+path, "application/json", strings.NewReader(body))
	if err != nil {
		return sample{outcome: err.Error()}
	}
	defer response.Body.Close()
	s := sample{outcome: strconv.Itoa(response.StatusCode), items: 1}
	if *chatTokens > 0 && s.outcome == succeeded {
		s.firstToken = time.Since(start) // The headers come with it.
		s.items, err = readStream(response.Body)
	} else {
		_, err = io.Copy(io.Discard, response.Body)
	}
	if err != nil {
		s.outcome = err.Error()
	}
	return s
}

// readStream returns how many tokens the server has made.
func readStream(body io.Reader) (int, error) {
	var last, beforeLast string
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			beforeLast = last
			last = data
		}
	}
	if last != "[DONE]" {
		return 0, errors.New("the stream was cut")
	}
	var chunk struct {
		Usage struct {
			Tokens int `json:"completion_tokens"`
		}
	}
	err := json.Unmarshal([]byte(beforeLast), &chunk)
	return chunk.Usage.Tokens, err
}
