package backendtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
)

func pattern(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i*7 + i>>8)
	}
	return data
}

func (s suite) transfers() {
	data := pattern(70001)
	for _, from := range []backend.Place{backend.OnDevice, backend.OnHost, backend.OnBoth} {
		source, target := s.allocate(len(data), from), s.upload(make([]byte, len(data)))
		s.must(s.device.Write(source.Slice(0, 5), data[:5]))
		s.must(s.device.Write(source.Slice(5, len(data)-5), data[5:]))
		if from != backend.OnDevice && !slices.Equal(source.Memory.Bytes(), data) {
			s.Errorf("place %d: the mapping does not show what was written", from)
		}
		s.must(s.record(
			backend.Copy{To: target.Slice(3, 1001), From: source.Slice(6, 1001)},
			backend.Copy{To: target.Slice(2000, 1004), From: target.Slice(0, 1004)},
			backend.Copy{To: target.Slice(0, 0), From: source.Slice(0, 0)},
		).Run(s.Context()))
		if got := s.download(target.Slice(2002, 1003)); !slices.Equal(got, slices.Concat([]byte{0}, data[6:1007], []byte{0})) {
			s.Errorf("place %d: two copies at odd offsets gave %v...", from, got[:8])
		}
		empty := s.allocate(0, from)
		s.must(s.device.Write(empty, nil))
		s.must(s.device.Read(nil, empty))
	}
	if _, err := s.device.Allocate(1<<50, backend.OnDevice); !errors.Is(err, backend.ErrOutOfMemory) {
		s.Errorf("allocating a petabyte gave %v, want ErrOutOfMemory", err)
	}
	s.must(s.device.Lost())
}

// affine is the kernel y = 3x+1. Unless x is read-only it may run in place. Its third buffer is never touched.
func (s suite) affine(items int, readOnly bool) launch {
	b := s.builder()
	b.Kernel.Name = "a name with \"quotes\", \n and ünïcode */"
	x, y, _ := b.Buffer(readOnly), b.Buffer(false), b.Buffer(false)
	return forItems(b, items, func(item *ir.Value) {
		b.Store(at(y, ir.U32), item, b.OpInt(ir.Add, b.OpInt(ir.Mul, b.Load(at(x, ir.U32), 1, item, nil), 3), 1), nil)
	})
}

func checkAffine(got, start []byte, times int) error {
	for i := range len(start) / 4 {
		want := uint32(word(start, 4, i))
		for range times {
			want = 3*want + 1
		}
		if uint32(word(got, 4, i)) != want {
			return fmt.Errorf("after %d kernels element %d is %#x, want %#x", times, i, word(got, 4, i), want)
		}
	}
	return nil
}

func (s suite) recordings() {
	const items = 5000
	start := pattern(4 * items)
	mapped, other, empty := s.allocate(len(start), backend.OnHost), s.allocate(len(start), backend.OnDevice), s.allocate(0, backend.OnDevice)
	copy(mapped.Memory.Bytes(), start)
	forth, inPlace := s.load(s.affine(items, true), mapped, other, empty), s.load(s.affine(items, false), other, other, empty)
	none := inPlace
	none.Groups[0] = 0
	r := s.record(backend.Timestamp{}, forth, backend.Timestamp{}, inPlace, none, backend.Copy{To: mapped, From: other}, backend.Timestamp{})
	for run := 1; run <= 3; run++ {
		s.must(r.Run(s.Context()))
		s.must(checkAffine(mapped.Memory.Bytes(), start, 2*run))
		stamps, err := r.Timestamps()
		s.must(err)
		if len(stamps) != 3 || stamps[0] != 0 || !slices.IsSorted(stamps) || stamps[2] > time.Minute {
			s.Errorf("the timestamps are %v, want three that rise from 0", stamps)
		}
	}
	s.must(s.record().Run(s.Context()))
}

func (s suite) code() {
	kernels, err := s.device.Load([]*ir.Kernel{s.affine(1, true).kernel})
	s.must(err)
	k := kernels[0]
	before, during := k.Code(), make(chan string)
	go func() { during <- k.Code() }()
	k.Release()
	if <-during != before || k.Code() != before || before == "" {
		s.Errorf("the kernel's code is empty, or changes when it is released:\n%s", before)
	}
}

func (s suite) concurrency() {
	const items, runs, half = 700, 5, 4096
	start, empty := pattern(4*items), s.allocate(0, backend.OnDevice)
	shared := s.load(s.affine(items, true))
	var group errgroup.Group
	for range 6 {
		group.Go(func() error {
			own, err := s.device.Load([]*ir.Kernel{s.affine(items, true).kernel})
			if err != nil {
				return err
			}
			defer own[0].Release()
			m, err := s.device.Allocate(2*half, backend.OnDevice)
			if err != nil {
				return err
			}
			defer m.Release()
			span, other := backend.Whole(m).Slice(0, len(start)), backend.Whole(m).Slice(half, len(start))
			first, second, got := shared, shared, make([]byte, len(start))
			first.Buffers = []backend.Span{span, other, empty}
			second.Kernel, second.Buffers = own[0], []backend.Span{other, span, empty}
			r, err := s.device.Record([]backend.Command{first, second})
			if err != nil {
				return err
			}
			defer r.Release()
			err = s.device.Write(span, start)
			for range runs {
				err = errors.Join(err, r.Run(s.Context()))
			}
			return errors.Join(err, s.device.Read(got, span), checkAffine(got, start, 2*runs))
		})
	}
	s.must(group.Wait())
}

func (s suite) cancellation() {
	b := s.builder()
	flag := b.Buffer(true)
	endless := forItems(b, 4, func(item *ir.Value) {
		b.While(nil, func(values) (*ir.Value, values) {
			return b.OpInt(ir.Eq, b.Load(at(flag, ir.I32), 1, item, nil), 0), nil
		})
	})
	span := s.upload(make([]byte, 16))
	ctx, cancel := context.WithTimeout(s.Context(), 20*time.Millisecond)
	defer cancel()
	if err := s.record(s.load(endless, span)).Run(ctx); !errors.Is(err, context.DeadlineExceeded) {
		s.Errorf("an endless loop ended with %v, want the context's error", err)
	}
	s.must(checkAffine(s.execute(s.affine(4, true), pattern(16), pattern(16), nil)[1], pattern(16), 1))
}
