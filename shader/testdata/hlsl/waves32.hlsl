#define LANES 32
#include "waves.inc"
