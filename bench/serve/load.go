package main

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const succeeded = "200"

// sample is one request.
type sample struct {
	outcome          string // a status of HTTP, or an error
	items            int    // texts embedded, or tokens made
	took, firstToken time.Duration
	// share is how much of its time lies in the measured stretch. Requests that end in waves would else be miscounted.
	share float64
}

// recorder keeps the requests that overlap the measured stretch.
type recorder struct {
	start, end time.Time
	mutex      sync.Mutex
	samples    []sample
}

func newRecorder() *recorder {
	start := time.Now().Add(*warmUp)
	return &recorder{start: start, end: start.Add(*duration)}
}

// time counts from when the request was due, so that a late start is part of its latency.
func (r *recorder) time(due time.Time, random *rand.Rand, request func(*rand.Rand) sample) {
	s := request(random)
	s.took = time.Since(due)
	outside := max(r.start.Sub(due), 0) + max(due.Add(s.took).Sub(r.end), 0)
	s.share = 1 - outside.Seconds()/s.took.Seconds()
	if s.share > 0 {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.samples = append(r.samples, s)
	}
}

func closedLoop(clients int, request func(*rand.Rand) sample) []sample {
	r := newRecorder()
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(client)))
			for time.Now().Before(r.end) {
				r.time(time.Now(), random, request)
			}
		})
	}
	group.Wait()
	return r.samples
}

func openLoop(rate float64, request func(*rand.Rand) sample) []sample {
	r := newRecorder()
	var group sync.WaitGroup
	interval := time.Duration(float64(time.Second) / rate)
	for due := time.Now(); due.Before(r.end); due = due.Add(interval) {
		time.Sleep(time.Until(due))
		random := rand.New(rand.NewPCG(1, uint64(r.end.Sub(due))))
		group.Go(func() { r.time(due, random, request) })
	}
	group.Wait()
	return r.samples
}

// report has the rates and times of the requests that succeeded.
type report struct {
	Outcomes     map[string]int `json:"outcomes"`
	RequestsPerS float64        `json:"requests_per_s"`
	ItemsPerS    float64        `json:"items_per_s"`
	Latency      percentiles    `json:"latency_ms"`
	FirstToken   percentiles    `json:"first_token_ms,omitzero"`
}

type percentiles struct {
	P50 float64 `json:"p50"`
	P99 float64 `json:"p99"`
}

func summarise(samples []sample) report {
	r := report{Outcomes: map[string]int{}}
	var latencies, firstTokens []time.Duration
	for _, s := range samples {
		r.Outcomes[s.outcome]++
		if s.outcome == succeeded {
			r.RequestsPerS += s.share / duration.Seconds()
			r.ItemsPerS += s.share * float64(s.items) / duration.Seconds()
			latencies = append(latencies, s.took)
			firstTokens = append(firstTokens, s.firstToken)
		}
	}
	r.Latency = percentilesOf(latencies)
	r.FirstToken = percentilesOf(firstTokens)
	return r
}

func percentilesOf(times []time.Duration) percentiles {
	if len(times) == 0 {
		return percentiles{}
	}
	slices.Sort(times)
	at := func(percent int) float64 { return float64(times[len(times)*percent/100].Microseconds()) / 1000 }
	return percentiles{at(50), at(99)}
}
