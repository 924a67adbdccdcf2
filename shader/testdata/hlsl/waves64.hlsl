#define LANES 64
#include "waves.inc"
