// An addition that alone reads a convolution's result becomes that convolution, which adds as it
// stores. The first one is then dead.
#include <optional>

#include "autograd/compiler/compiler.h"
#include "core/program/uses.h"
#include "kernels/array/map/map.h"
#include "kernels/linear/conv/conv.h"

namespace reel::detail {
namespace {

// The distance between an operand's rows of that length, if each is contiguous and they are evenly
// spaced.
std::optional<int64_t> pitch_of(const Layout<1>& layout, int64_t length) {
  if (is_dense(layout)) return length;
  if (layout.rank != 2 || layout.sizes[1] != length || layout.strides[0][1] != 1) return {};
  return layout.strides[0][0];
}

// Of an addition whose input `own` is the convolution's result.
std::optional<Command> as_convolution(const Program& program, const std::vector<BufferUses>& uses,
                                      int index, int own) {
  const Command& add = program.commands[index];
  const Map& map = *add.as<Map>();
  const BufferAccess &result = add.accesses[1 + own], &addend = add.accesses[2 - own];
  if (result.buffer == kNoBuffer || addend.buffer == kNoBuffer || !uses[result.buffer].is_value ||
      uses[result.buffer].accesses != 2 || !is_dense(map.layout.of(own)) ||
      map.layout.count * size_of(map.dtype) != program.buffers[result.buffer].bytes)
    return {};
  const int made_at = uses[result.buffer].writes[0];
  Command joined = program.commands[made_at];
  const DirectConv* conv = joined.as<DirectConv>();
  if (conv == nullptr) conv = joined.as<DirectConvTransposed>();
  if (conv == nullptr || conv->dtype != map.dtype) return {};
  const std::optional<int64_t> pitch = pitch_of(map.layout.of(1 - own), conv->output_length());
  const bool inputs_change = std::ranges::any_of(joined.accesses, [&](const BufferAccess& use) {
    return use.buffer != kNoBuffer && uses[use.buffer].is_written_between(made_at + 1, index);
  });
  if (!pitch || inputs_change) return {};
  joined.set(ConvPlusAddend{*conv, *pitch});
  joined.accesses[0] = add.accesses[0];
  joined.accesses.push_back(addend);
  joined.fused_names = std::string(joined.name) + ", add";
  joined.name = "fused";
  return joined;
}

}  // namespace

Program add_in_convolutions(Program program) {
  const std::vector<BufferUses> uses = uses_of(program);
  for (int index = 0; index < std::ssize(program.commands); ++index) {
    for (int own = 0; own < 2; ++own) {
      const Map* map = program.commands[index].as<Map>();
      if (map == nullptr || map->function != MapFunctions::index_of<fn::Add>()) break;
      if (auto joined = as_convolution(program, uses, index, own))
        program.commands[index] = std::move(*joined);
    }
  }
  return program;
}

}  // namespace reel::detail
