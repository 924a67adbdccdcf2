// Has the name that a copy of the including source might have.
#include "include/shader.hlsl"
