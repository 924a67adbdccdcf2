/* What the Go side needs beyond weft.h. cgo cannot write const, so it takes these names. */
#pragma once

#include <stdlib.h>
#include "weft.h"

typedef const char const_char;
typedef const uint64_t const_uint64;
typedef const void const_void;
typedef const weft_port const_port;
typedef const weft_tensor const_tensor;
typedef const weft_binding const_binding;
typedef const weft_length const_length;
typedef const weft_view const_view;
typedef const weft_type const_type;
typedef const char *const const_text;

/* Makes text, from malloc, the calling thread's last error. */
void weft_set_error(char *text);
