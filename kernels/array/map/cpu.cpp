// A map is a fused program of one function, so eager and fused code share every loop.
#include "kernels/array/fused/fused.h"
#include "kernels/array/map/map.h"

namespace reel::detail {

const MapTypes& map_types(int function, DType dtype) {
  static constexpr auto kTypes = map_table<MapTypes>([]<class Function, class T>() {
    using Types = Signature<Function, T>;
    return MapTypes{Types::kInputs, kDTypeOf<typename Types::Result>, Types::kInputDTypes};
  });
  return kTypes[function][static_cast<int>(dtype)];
}

void Map::cpu(const Operands& operands) const {
  const MapTypes& types = map_types(function, dtype);
  Fused program;
  program.start(layout.count);
  Instruction map{Opcode::Map, types.result, dtype, function};
  for (int k = 0; k < types.inputs; ++k) {
    map.inputs[k] = operands.inputs[k].as<void>() != nullptr
                        ? program.add_load(types.input[k], k, layout.of(k))
                        : program.add_constant(types.input[k], constants[k]);
  }
  program.add_store(program.add(map), kMaxMapInputs, Layout<1>::dense(layout.count));
  program.finish(false);
  const void* const addresses[] = {operands.inputs[0], operands.inputs[1], operands.inputs[2],
                                   operands.inputs[3], operands.result};
  program.run_on_cpu(addresses, {});
}

}  // namespace reel::detail
