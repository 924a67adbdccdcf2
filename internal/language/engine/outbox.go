package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
)

// errComplete follows the last token of a sequence that has not failed.
var errComplete = errors.New("the generation is complete")

// outbox holds the tokens of a sequence until its caller takes them. It grows as needed, so that a slow caller holds
// up nobody. A channel would need room for a whole context from the start.
type outbox struct {
	changed chan struct{}

	mu     sync.Mutex
	tokens []Token
	end    error
}

func newOutbox() *outbox { return &outbox{changed: make(chan struct{}, 1)} }

func (o *outbox) add(token Token) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tokens = append(o.tokens, token)
	o.signal()
}

// close has next return err after the last token, or errComplete for nil.
func (o *outbox) close(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.end = cmp.Or(err, errComplete)
	o.signal()
}

func (o *outbox) signal() {
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// next waits for a token.
func (o *outbox) next(ctx context.Context) (Token, error) {
	for {
		o.mu.Lock()
		if len(o.tokens) > 0 {
			token := o.tokens[0]
			o.tokens = o.tokens[1:]
			o.mu.Unlock()
			return token, ctx.Err()
		}
		end := o.end
		o.mu.Unlock()
		if end != nil {
			return Token{}, end
		}
		select {
		case <-o.changed:
		case <-ctx.Done():
			return Token{}, ctx.Err()
		}
	}
}
