// Divergent loops, a switch, early returns, an array of the thread's own and a table of constants.
StructuredBuffer<uint> from : register(t0);
RWStructuredBuffer<uint4> to : register(u0);

static const uint primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};

uint steps(uint n) {
    uint count = 0;
    [loop] while (n > 1) {
        if (count == 40) break;
        count++;
        if (n % 2 == 0) {
            n /= 2;
            continue;
        }
        n = 3 * n + 1;
    }
    return count;
}

[numthreads(37, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    uint x = from[id.x] % 1000;
    if (x % 11 == 0) return;

    uint stack[6] = {1, 2, 3, 4, 5, 6};
    uint sum = 0;
    [loop] for (uint i = 0; i < x % 13; i++) {
        if (((x >> i) & 7) == 5) continue;
        switch ((x >> i) & 7) {
        case 0:
        case 3:
            sum += stack[i % 6];
            break;
        case 1:
            stack[(x + i) % 6] ^= sum + x;
            break;
        default:
            [loop] for (uint j = 0; j < i; j++) {
                sum += primes[(j + x) % 8];
                if (sum > 200) {
                    to[id.x] = uint4(sum, i, j, 7);
                    return;
                }
            }
            break;
        }
        sum++;
    }
    to[id.x] = uint4(steps(x), sum, stack[x % 6], primes[x % 8]);
}
