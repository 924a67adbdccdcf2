#version 450
// Wave operations among the threads that a branch leaves. Each thread writes eight results.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require
layout(local_size_x = 64) in;
layout(binding = 0) buffer Results { int results[]; };

void main() {
    int t = int(gl_LocalInvocationIndex), at = 8 * t, v = t * t % 23 - 9;
    results[at] = subgroupShuffleXor(v, 3u) + 100 * subgroupShuffle(v, 2u);
    results[at + 1] = int(gl_SubgroupSize + 100u * gl_SubgroupID + 10000u * gl_SubgroupInvocationID);
    if (t % 3 == 1) return;
    results[at + 2] = subgroupInclusiveAdd(v);
    results[at + 3] = subgroupExclusiveMax(v);
    results[at + 4] = subgroupClusteredAdd(v, 4u);
    results[at + 5] = int(subgroupMin(float(v) * 0.5) * 2.0);
    results[at + 6] = int(subgroupBallotExclusiveBitCount(subgroupBallot(v < 0)));
    results[at + 7] = int(subgroupAny(v == 0)) + 2 * int(subgroupAll(v > -9));
}
