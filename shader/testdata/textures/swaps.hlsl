// A variable that holds another resource in each turn of a loop. It never holds the last.
RWStructuredBuffer<uint> first : register(u0);
RWStructuredBuffer<uint> second : register(u1);
RWStructuredBuffer<uint> turns : register(u2);

[numthreads(1, 1, 1)]
void main() {
    RWStructuredBuffer<uint> current = first;
    for (uint i = 0; i < turns[0]; i++) {
        current[i] = i + 1;
        current = second;
    }
}
