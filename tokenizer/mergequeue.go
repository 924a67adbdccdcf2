package tokenizer

import "slices"

// mergeQueue gives out positions by rank, and from left to right within a rank.
//
// A short word uses a binary heap. In a word of megabytes each step through a heap would miss the cache, so there the
// ranks that are still ahead have a bucket each, and the heap takes only what arrives after its rank's turn has begun.
type mergeQueue struct {
	heap    []uint64  // of keys
	buckets [][]int32 // positions by rank; nil for a short word
	rank    int32     // whose bucket is being given out
}

// longWord is the count of symbols from which buckets are used. A heap of this many keys fills a 256 KiB cache.
const longWord = 1 << 15

func queueKey(rank, position int32) uint64 { return uint64(rank)<<32 | uint64(position) }

func (q *mergeQueue) reset(symbols, ranks int) {
	*q = mergeQueue{heap: q.heap[:0], rank: -1}
	if symbols >= longWord {
		q.buckets = make([][]int32, ranks)
	}
}

func (q *mergeQueue) push(rank, position int32) {
	if q.buckets != nil && rank > q.rank {
		q.buckets[rank] = append(q.buckets[rank], position)
		return
	}
	heap := append(q.heap, queueKey(rank, position))
	for i := len(heap) - 1; i > 0 && heap[i] < heap[(i-1)/2]; i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
	q.heap = heap
}

// drain yields everything in order, with what is pushed meanwhile.
func (q *mergeQueue) drain(yield func(rank, position int32) bool) {
	drainHeap := func(below uint64) bool {
		for len(q.heap) > 0 && q.heap[0] < below {
			if key := q.pop(); !yield(int32(key>>32), int32(key)) {
				return false
			}
		}
		return true
	}
	for rank := range q.buckets {
		// What the heap holds may still add to this bucket.
		if !drainHeap(queueKey(int32(rank), 0)) {
			return
		}
		q.rank = int32(rank)
		slices.Sort(q.buckets[rank])
		for _, position := range q.buckets[rank] {
			if !drainHeap(queueKey(q.rank, position)) || !yield(q.rank, position) {
				return
			}
		}
		q.buckets[rank] = nil
	}
	drainHeap(1<<64 - 1)
}

func (q *mergeQueue) pop() uint64 {
	least := q.heap[0]
	last := len(q.heap) - 1
	q.heap[0] = q.heap[last]
	q.heap = q.heap[:last]
	heap := q.heap
	for i := 0; 2*i+1 < len(heap); {
		child := 2*i + 1
		if child+1 < len(heap) && heap[child+1] < heap[child] {
			child++
		}
		if heap[i] <= heap[child] {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
		i = child
	}
	return least
}
