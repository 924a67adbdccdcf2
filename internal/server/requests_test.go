package server

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// exchange is a request, and the status and some words of its answer. jsonLength is for the binary extension.
type exchange struct {
	status            int
	words, path, body string
	jsonLength        string
}

const inferAffine = "/v2/models/affine/infer"

// withA gives the input "a" some fields.
func withA(status int, words, fields string) exchange {
	return exchange{status, words, inferAffine, `{"inputs":[{"name":"a",` + fields + `},` + counts + `]}`, ""}
}

func withBinaryA(status int, words, fields, data string) exchange {
	e := withA(status, words, fields)
	e.jsonLength = strconv.Itoa(len(e.body))
	e.body += data
	return e
}

func withAffine(status int, words, fields string) exchange {
	return exchange{status, words, inferAffine, "{" + affineInputs + "," + fields + "}", ""}
}

func tensorExchanges() []exchange {
	const (
		pair      = `"datatype":"FP32","shape":[1,2],`
		oneAndTwo = "\x00\x00\x80\x3f\x00\x00\x00\x40"
	)
	return []exchange{
		withA(200, `"shape":[1,2],"data":[13,26]`, pair+`"data":[[1,2e0]]`),
		withA(400, "has 2 elements, but the data has 3", pair+`"data":[1,2,3]`),
		withA(400, "has 1 along axis 1", pair+`"data":[[1],[2]]`),
		withA(400, "flat, or nested", pair+`"data":[1,[2]]`),
		withA(400, "element 1 is null", pair+`"data":[1,null]`),
		withA(400, "1e39, which is no FP32", pair+`"data":[1,1e39]`),
		withA(400, "+Inf, which JSON cannot hold", pair+`"data":[1,3e38]`),
		withA(400, "must be an array", pair+`"data":"12"`),
		withA(400, "either data or", pair+`"parameters":{}`),
		withA(400, "no shape", `"datatype":"FP32","data":[1]`),
		withA(400, "has 1000000000000 elements", `"datatype":"FP32","shape":[1000000,1000000],"data":[1]`),
		withA(400, "too large", `"datatype":"FP32","shape":[4294967296,4294967296],"data":[]`),
		withA(400, "too large for an empty", `"datatype":"FP32","shape":[0,4294967296],"data":[]`),
		withA(400, "negative", `"datatype":"FP32","shape":[-1,2],"data":[1,2]`),
		withA(400, "inputs[0].shape[0] must be a whole", `"datatype":"FP32","shape":[1.5],"data":[1]`),
		withA(400, "BYTES", `"datatype":"BYTES","shape":[1],"data":["a"]`),
		withA(400, "1.5, which is no INT32", `"datatype":"INT32","shape":[1],"data":[1.5]`),
		withA(400, "300", `"datatype":"UINT8","shape":[1],"data":[300]`),
		withA(400, "float64", `"datatype":"FP64","shape":[1,2],"data":[1,2]`),
		withA(400, `model \"affine\"`, `"datatype":"FP32","shape":[2],"data":[1,2]`),
		withA(400, "[1 3]", `"datatype":"FP32","shape":[1,3],"data":[1,2,3]`),
		withA(400, "shared_memory_region", pair+`"parameters":{"shared_memory_region":"r"}`),
		withA(400, "duplicate", pair+`"data":[1,2],"data":[3,4]`),
		withBinaryA(200, "[13,26]", pair+`"parameters":{"binary_data_size":8}`, oneAndTwo),
		withBinaryA(400, "takes 8 bytes, but the data has 4", pair+`"parameters":{"binary_data_size":4}`, oneAndTwo),
		withBinaryA(400, "has 8 bytes left", pair+`"parameters":{"binary_data_size":9}`, oneAndTwo),
		withBinaryA(400, "ends with 1 bytes", pair+`"parameters":{"binary_data_size":8}`, oneAndTwo+"x"),
		withBinaryA(400, "either data or", pair+`"data":[1,2],"parameters":{"binary_data_size":8}`, oneAndTwo),
		withBinaryA(400, "0 or 1", `"datatype":"BOOL","shape":[1],"parameters":{"binary_data_size":1}`, "\x02"),
		withAffine(200, "\x00\x00\x50\x41\x00\x00\xd0\x41", `"parameters":{"binary_data_output":true}`),
		withAffine(400, "sequence_id", `"parameters":{"sequence_id":1}`),
		withAffine(400, "no output", `"outputs":[{"name":"z"}]`),
		withAffine(400, "classification", `"outputs":[{"name":"z","parameters":{"classification":2}}]`),
		withAffine(400, "the path names", `"model_name":"loop"`),
		{400, "given twice", inferAffine, `{"inputs":[` + counts + `,` + counts + `]}`, ""},
		{400, `\"a\"`, inferAffine, `{"inputs":[` + counts + `]}`, ""},
		{400, "Inference-Header-Content-Length", inferAffine, "{}", "3"},
		{400, "not valid JSON", inferAffine, "{", ""},
		{400, "the body must be an object", inferAffine, "[]", ""},
		{400, "served under /v1", "/v2/models/bert/infer", "{}", ""},
		{404, "no version", "/v2/models/affine/versions/2/infer", "{}", ""},
		{404, "no model", "/v2/models/..%2F..%2Fexamples%2Fdigit%2Fdigit.onnx/infer", "{}", ""},
		{404, "no endpoint", "/v2/repository/models/affine/load", "{}", ""},
	}
}

func textExchanges() []exchange {
	to := func(path, start string) func(int, string, string) exchange {
		return func(status int, words, fields string) exchange {
			return exchange{status, words, path, "{" + start + "," + fields + "}", ""}
		}
	}
	embed := to("/v1/embeddings", `"model":"bert"`)
	rerank := to("/v1/rerank", `"model":"reranker"`)
	complete := to("/v1/completions", `"model":"org/llama"`)
	converse := to("/v1/chat/completions", `"model":"org/llama"`)
	chat := to("/v1/chat/completions", `"model":"org/llama","messages":[{"role":"user","content":"the cat"}]`)
	// The texts are the starts of transformers', in text/testdata/decoders.json.
	return []exchange{
		embed(200, `"usage":{"prompt_tokens":4,"total_tokens":4}`, `"input":["",""],"encoding_format":"base64"`),
		embed(400, `"param":"input[1]","code":"context_length_exceeded"`, `"input":["a","`+strings.Repeat("a ", 99)+`"]`),
		embed(400, "has 9000 bytes", `"input":"`+strings.Repeat("a", 9000)+`"`),
		embed(400, "has 2049 texts", `"input":[`+strings.Repeat(`"",`, 2048)+`""]`),
		embed(400, "token ids", `"input":[[1,2]]`),
		embed(400, "input[0] must not be null", `"input":[null]`),
		embed(400, "dimensions", `"input":"a","dimensions":2`),
		embed(400, "UTF-8", "\"input\":\"\xff\""),
		rerank(200, `"document":{"text":"a"}}]`, `"query":"q","documents":["a",{"text":"a"}],"top_n":1,"return_documents":true`),
		rerank(400, "documents[0] and the query have 104 tokens", `"query":"`+strings.Repeat("a ", 100)+`","documents":["a"]`),
		rerank(400, "query is missing", `"documents":["a"]`),
		rerank(400, "documents[0] has no text", `"query":"q","documents":[{}]`),
		complete(200, `"text":"lthljv","logprobs":null,"finish_reason":"stop"`, `"prompt":"the cat","stop":"ta"`),
		complete(200, `"completion_tokens":64`, `"prompt":["the cat","the cat"],"n":2,"echo":false,"suffix":null`),
		complete(200, `"tokens":["l","th"]`, `"prompt":"the cat","max_tokens":2,"logprobs":1`),
		complete(200, `"text":"lth"`, `"prompt":"the cat","max_tokens":2,"temperature":2,"top_p":0`),
		complete(400, "the id 32", `"prompt":[[1,32]]`),
		complete(400, "the id -1", `"prompt":[-1]`),
		complete(400, "echo is not supported, other than as false", `"prompt":"a","echo":true`),
		complete(400, "200 choices", `"prompt":["a","b"],"n":100`),
		complete(400, "prompt has 101 tokens", `"prompt":[`+strings.Repeat("5,", 100)+`5]`),
		chat(200, `"content":"uqe"`, `"max_completion_tokens":3,"tools":[ ],"response_format":{"type": "text"}`),
		chat(200, "data: [DONE]", `"max_tokens":3,"stream":true,"stream_options":{"include_usage":true},"logprobs":true`),
		chat(400, "context_length_exceeded", `"max_tokens":96,"stream":true`),
		chat(400, "tools is not supported", `"tools":[{"type":"function"}]`),
		chat(400, "response_format", `"response_format":{"type":"json_object"}`),
		chat(400, "logit_bias", `"logit_bias":{"1":5}`),
		chat(400, "Temperature is not supported", `"Temperature":1`),
		chat(400, "temperature is 3", `"temperature":3`),
		chat(400, "temperature must be a number", `"temperature":"hot"`),
		chat(400, "needs logprobs", `"top_logprobs":2`),
		chat(400, "needs stream", `"stream_options":{}`),
		chat(400, "max_completion_tokens is 2", `"max_tokens":1,"max_completion_tokens":2`),
		chat(400, "stop[0]", `"stop":[""]`),
		converse(200, `"content":"uqe"`, `"max_tokens":3,"messages":[{"role":"user","content":[{"type":"text","text":"the cat"}]}]`),
		converse(400, "messages[0].content[0]", `"messages":[{"role":"user","content":[{"type":"image_url"}]}]`),
		converse(400, "messages[0].name", `"messages":[{"role":"user","content":"a","name":"b"}]`),
		converse(400, "messages[0].role", `"messages":[{"role":"tool","content":"a"}]`),
		converse(400, "has 0 messages", `"messages":[]`),
		{200, `"label":"yes"`, "/v1/classify", `{"model":"classifier","input":"Café déjà vu costs $5."}`, ""},
		{400, "only /v1/classify", "/v1/rerank", `{"model":"classifier"}`, ""},
		{400, "serves only /v1/embeddings", "/v1/completions", `{"model":"bert"}`, ""},
		{404, "model_not_found", "/v1/embeddings", fmt.Sprintf(`{"model":%q}`, bert.Source), ""},
	}
}

func TestEachRequestGetsItsAnswerOrItsCause(t *testing.T) {
	t.Parallel()
	r := start(t, configOf(affine, bert, reranker, classifier, llama))
	for _, e := range append(tensorExchanges(), textExchanges()...) {
		r.expect(e.status, e.words, e.path, e.body, "Inference-Header-Content-Length", e.jsonLength)
	}
	r.expect(200, `"max_model_len":96`, "/v1/models/org/llama", "")
	r.expect(200, `{"name":"a","datatype":"FP32","shape":[-1,2]}`, "/v2/models/affine", "")
	r.expect(400, "more than 262144 values", inferAffine, `{"inputs":[`+strings.Repeat("{},", 300_000)+`{}]}`)
	r.expect(403, "other sites", inferAffine, "{}", "Sec-Fetch-Site", "cross-site")
	r.expect(415, "not gzip or deflate", inferAffine, "{}", "Content-Encoding", "br")
}
