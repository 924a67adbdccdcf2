// Stores and atomics on each kind of texture, by a grid of 4 by 4 by 4 threads that is larger than any of them.
RWTexture1D<uint> row : register(u0);
RWTexture1DArray<int> rows : register(u1);
RWTexture2D<uint> plane : register(u2);
RWTexture2DArray<float2> planes : register(u3);
RWTexture3D<float> volume : register(u4);

[numthreads(4, 4, 4)]
void main(uint3 id : SV_DispatchThreadID) {
    InterlockedAdd(row[id.x], id.y + id.z);
    InterlockedMin(rows[id.xy], -int(id.x + 10 * id.y + 100 * id.z));
    InterlockedOr(plane[id.xy], 1u << (id.z + id.x + id.y));
    uint width, height, layers;
    planes.GetDimensions(width, height, layers);
    planes[id] = float2(id.x + width * (id.y + height * id.z), layers);
    volume[id] += id.x + 10 * id.y + 100 * id.z;
}
