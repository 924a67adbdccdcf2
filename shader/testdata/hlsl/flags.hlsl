// Needs 16-bit types. With -Zpr the matrix is stored row by row.
StructuredBuffer<float2x2> matrices : register(t0);
StructuredBuffer<half> halves : register(t1);
RWStructuredBuffer<float> results : register(u0);

[numthreads(1, 1, 1)]
void main()
{
    float16_t second = halves[1];
    results[0] = matrices[0]._12;
    results[1] = second;
}
