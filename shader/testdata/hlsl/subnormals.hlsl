// The test gives this module execution modes.
RWStructuredBuffer<float> values : register(u0);

[numthreads(1, 1, 1)]
void main()
{
    values[2] = sqrt(values[0]);
    values[3] = values[0] * 1e30;
    values[4] = values[1] * values[1];
    values[5] = values[0];
}
