package openinference

import (
	"bytes"
	"encoding/binary"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weft/weft/internal/server/gate"
	"github.com/weft/weft/internal/server/refusal"
)

const (
	// prefixBytes come before a message: 1 if it is compressed, and its length in four bytes.
	prefixBytes = 5
	// maxFields bounds a request's tensors and parameters. Two bytes of a message may take a hundred in memory.
	maxFields = 1 << 16
)

// The numbers of some fields in inference.proto.
const (
	requestInputs  = 5
	requestOutputs = 6
	tensorShape    = 3
	tensorContents = 5
	contentsFP32   = 6
	contentsFP64   = 7
)

// readFrame returns a request's one message, decompressed and with its prefix, once there is room to decode it.
// The gRPC library would bound only each message's bytes, and not the memory of all requests together.
func readFrame(c *gate.Call) ([]byte, error) {
	frame, err := c.ReadBody()
	if err != nil {
		return nil, err
	}
	if len(frame) < prefixBytes || int64(binary.BigEndian.Uint32(frame[1:])) != int64(len(frame)-prefixBytes) {
		return nil, refusal.Invalid("the body of %d bytes is not one whole message of gRPC", len(frame))
	}
	message := frame[prefixBytes:]
	if frame[0] == 1 {
		message, err = c.ReadAll(bytes.NewReader(message), c.Request.Header.Get("Grpc-Encoding"))
		if err != nil {
			return nil, err
		}
		frame = append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	}
	var found census
	found.addRequest(message)
	if found.fields > maxFields {
		return nil, refusal.Invalid("the request has too many tensors and parameters; the limit is %d fields", maxFields)
	}
	return frame, c.ReserveNumbers(found.varintBytes)
}

// census counts the parts of a request that grow when they are decoded. Each byte of varints may be an integer.
type census struct{ fields, varintBytes int }

func (c *census) addRequest(message []byte) {
	for number, value := range fieldsOf(message) {
		c.fields++
		if number == requestInputs || number == requestOutputs {
			c.addTensor(value)
		}
	}
}

func (c *census) addTensor(message []byte) {
	for number, value := range fieldsOf(message) {
		c.fields++
		switch number {
		case tensorShape:
			c.varintBytes += len(value)
		case tensorContents:
			c.addContents(value)
		}
	}
}

func (c *census) addContents(message []byte) {
	for number, value := range fieldsOf(message) {
		if number != contentsFP32 && number != contentsFP64 {
			c.varintBytes += len(value)
		}
	}
}

// fieldsOf yields the number and the value of a message's fields. It stops at damage, which the decoder will name.
func fieldsOf(message []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := message; len(rest) > 0; {
			number, kind, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			_, _, tagSize := protowire.ConsumeTag(rest)
			value := rest[tagSize:size]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if !yield(number, value) {
				return
			}
			rest = rest[size:]
		}
	}
}
