// Mistakes that the reference device reports, and resources that weft refuses.
RWStructuredBuffer<uint> data : register(u0);
Texture2DMS<float> picture : register(t0);
RWStructuredBuffer<uint> many[] : register(u1);
groupshared uint tile[64];

[numthreads(64, 1, 1)] void race(uint t : SV_GroupIndex) { tile[t] = t; data[t] = tile[63 - t]; }
[numthreads(64, 1, 1)] void divergence(uint t : SV_GroupIndex) { if (t < 40) GroupMemoryBarrierWithGroupSync(); data[t] = t; }
[numthreads(64, 1, 1)] void overrun(uint t : SV_GroupIndex) { data[t + 9] = t; }
[numthreads(64, 1, 1)] void texture(uint t : SV_GroupIndex) { data[t] = picture.Load(uint2(t, 0), 0); }
[numthreads(64, 1, 1)] void arrayed(uint t : SV_GroupIndex) { many[t & 1][t] = t; }
