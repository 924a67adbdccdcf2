#define LANES 4
#include "waves.inc"
