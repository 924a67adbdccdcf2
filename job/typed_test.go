package job_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/test/wefttest"
	"github.com/weft/weft/job"
)

func ExampleGraph_Func() {
	device, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = device.Close() }()
	g := job.New(device)
	squares := job.TransientOf[float32](g, "squares", 4)
	g.Func("show", func(_ context.Context, squares []float32) error {
		_, err := fmt.Println(squares)
		return err
	}, squares.Read())
	g.Func("fill", func(_ context.Context, squares []float32) error {
		for i := range squares {
			squares[i] = float32(i * i)
		}
		return nil
	}, squares.Create())
	plan, err := g.Compile(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = plan.Close() }()
	if err := plan.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: [0 1 4 9]
}

func TestTypesOfHostJobsAreChecked(t *testing.T) {
	d := wefttest.Open(t, "cpu")
	takesWords := func(context.Context, []uint32) error { return nil }
	for want, add := range map[string]func(*job.Graph){
		"that holds float32":  func(g *job.Graph) { g.Func("f", takesWords, job.TransientOf[float32](g, "x", 1).Create()) },
		"that has 6 bytes":    func(g *job.Graph) { g.Func("f", takesWords, g.Transient("x", 6).Create()) },
		"and 0 slices":        func(g *job.Graph) { g.Func("f", takesWords) },
		"is a <nil>":          func(g *job.Graph) { g.Func("f", nil) },
		"holds string":        func(g *job.Graph) { job.TransientOf[string](g, "x", 1) },
		"it must have from 0": func(g *job.Graph) { job.TransientOf[uint64](g, "x", 1<<61) },
	} {
		g := job.New(d)
		add(g)
		_, err := g.Compile(t.Context())
		wefttest.Refused(t, err, weft.ErrInvalid, want)
	}
}
