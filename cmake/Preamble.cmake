# Embeds the headers that generated kernels use as one text, in preamble.cpp.

# Appends a header to `preamble`, with the project's headers in place of their includes. The
# standard ones are left out, for core/cuda/freestanding.h stands in for them.
function(reel_embed header)
  if(header IN_LIST embedded)
    return()
  endif()
  list(APPEND embedded ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(REGEX REPLACE "#include <(reel/core/[^>]*)>" "#include \"core/include/\\1\"" text "${text}")
  string(REGEX REPLACE "#include <[^>]*>|#pragma once" "" text "${text}")
  while(text MATCHES "#include \"([^\"]*)\"")
    set(inner ${CMAKE_MATCH_1})
    string(LENGTH "${CMAKE_MATCH_0}" length)
    string(FIND "${text}" "${CMAKE_MATCH_0}" place)
    string(SUBSTRING "${text}" 0 ${place} before)
    math(EXPR place "${place} + ${length}")
    string(SUBSTRING "${text}" ${place} -1 text)
    string(APPEND preamble "      R\"source(${before})source\",\n")
    reel_embed(${inner})
  endwhile()
  set(preamble "${preamble}      R\"source(${text})source\",\n" PARENT_SCOPE)
  set(embedded ${embedded} PARENT_SCOPE)
endfunction()

set(preamble "")
set(embedded "")
reel_embed(core/cuda/freestanding.h)
reel_embed(kernels/array/map/function_list.h)
reel_embed(kernels/array/fused/gpu_walk.cuh)
reel_embed(kernels/array/scan/gpu_cell.cuh)
file(CONFIGURE OUTPUT preamble.cpp @ONLY CONTENT [[
#include "core/cuda/generated.h"

// In pieces, since compilers limit the length of a literal.
std::string_view reel::detail::cuda::kernel_preamble() {
  static const std::string text = join(
@preamble@      "");
  return text;
}
]])
