// A resource that is used and names no register gets the lowest free one of its class. DXC's DXIL has these.
#include "shader.hlsl"
typedef RWStructuredBuffer<uint> Words;

Words once;                                         // u1
StructuredBuffer<uint> forgotten;                   // none
StructuredBuffer<uint> source;                      // t0
Words first : register(u0);
AppendStructuredBuffer<uint> list : register(u2);
Words next : register(u3), twice;                   // u4
ByteAddressBuffer raw;                              // t1
StructuredBuffer<uint> spare : register(t7, space1);
cbuffer Unread : register(b2) { uint unread; };
cbuffer Scale { uint scale; };                      // b0

[numthreads(1, 1, 1)]
void main()
{
    once[0] = source[0];
    twice[0] = scale * source[0];
    first[0] = 1;
    next[0] = raw.Load(4) + uint(raw.Load<float>(0));
    list.Append(5);
    numbered[0] = 6;
}
