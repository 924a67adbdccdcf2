// A structured buffer's counter, and two loops over one name: Slang takes neither as it is written.
RWStructuredBuffer<uint> queue : register(u0);

[numthreads(1, 1, 1)]
void main() {
    [unroll] for (uint i = 0; i < 3; i++) queue[queue.IncrementCounter()] = i + 10;
    for (uint i = 0; i < 2; i++)
        if (i == 0) queue[4] = queue.DecrementCounter(); else queue[5] = i;
}
