#version 450
// Every way out of a loop, a switch and a function, taken differently by neighbouring threads.
layout(local_size_x = 32) in;
layout(binding = 0) buffer Results { uint results[]; };

uint search(uint n, inout uint steps) {
    for (uint i = 1u; i < 9u; i++) {
        uint j = 0u;
        do {
            steps++;
            if ((n + i) % 5u == j) continue;
            if (i * j == n % 37u && j > 1u) return i * 100u + j;
            if (j > n % 4u + 1u) break;
        } while (++j < i);
    }
    return 7u;
}

bool counted(inout uint calls, bool answer) { calls += 3u; return answer; }

void main() {
    uint n = gl_GlobalInvocationID.x, steps = 0u, sum = search(n, steps);
    uint table[40];
    for (uint i = 0u; i < 40u; i++) table[i] = i * n;
    for (int k = int(n % 7u); k >= -2; k--) {
        switch (k) {
        case -1: sum *= 3u;
        case 2: case 4: sum += table[(n + uint(k + 2)) % 40u]; break;
        default: if ((n & 1u) == 1u) continue; sum ^= 0x55u;
        case 5: sum += 11u;
        }
        if (counted(steps, k == 3) || (n > 40u && counted(steps, sum % 3u == 0u))) break;
        sum++;
    }
    results[n] = sum * 1000u + steps;
}
