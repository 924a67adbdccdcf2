[[vk::binding(7)]] RWStructuredBuffer<uint> numbered : register(u5);
