// Bools take four bytes, and an unsigned number is its own absolute value. Slang refuses the spellings.
struct Flags { bool first; bool2 more; uint number; };
RWStructuredBuffer<Flags> flags : register(u0);

[numthreads(2, 1, 1)]
void main(uint thread : SV_GroupIndex) {
    unsigned int i = thread;
    [flatten] switch (i) {
    case 1: flags[i].more = bool2(!flags[i].first, flags[i].first); break;
    default: break;
    }
    flags[i].number = abs(flags[i].number);
}
