// The program runs over one block of indices after another, each instruction as one vector loop,
// with its values in the first-level cache. A dense operand is read or written where it lies. The
// order of a sum depends on its shape alone, and not on how long the blocks are.
#include <utility>

#include "kernels/array/fused/cpu_operand.h"
#include "kernels/array/fused/cpu_workspace.h"

namespace reel::detail {
namespace {

// How the work is dealt out: as items that no two threads share.
struct Traversal {
  enum class Kind {
    Elements,  // there are no sums
    Slabs,     // a block holds whole slabs [length, inner]
    Parts,     // a part is one run of indices, whose terms go round a row of totals
    Strips,    // a part is walked in strips of columns, with a total for each
  } kind;
  int64_t block, items, item_size, strips = 1;
  int64_t width = 0;  // of the totals of a part

  explicit Traversal(const Fused& program)
      : kind(Kind::Elements), block(Workspace::kShortestBlock), items(program.count), item_size(1) {
    if (program.count > block) block = Workspace(program).best_block();
    if (program.sums == 0) return;
    const SumShape& shape = program.sum_shape;
    items = shape.outer * shape.parts();
    item_size = shape.part_length * shape.inner;
    if (shape.length * shape.inner <= Workspace::kShortestBlock && shape.parts() == 1) {
      kind = Kind::Slabs;
    } else if (shape.inner <= Workspace::kShortestBlock) {
      kind = Kind::Parts;
      for (width = shape.inner; width < kSumLanes;) width *= 2;
    } else {
      kind = Kind::Strips;
      strips = ceil_div(shape.inner, block);
      items *= strips;
      item_size = shape.part_length * block;
    }
  }
};

class Interpreter {
 public:
  Interpreter(const Fused& program, const Traversal& traversal, const void* const* addresses)
      : program_(program),
        traversal_(traversal),
        longest_(std::min(traversal.block, program.count)) {
    char* free = room_ + program.slots * traversal.block * program.slot_bytes;
    const auto take = [&](int64_t bytes) { return std::exchange(free, free + bytes); };
    BlockOperand* operand = operands_;
    for (int i = 0; i < program.size; ++i) {
      const Instruction& each = program.instructions[i];
      const int64_t bytes = size_of(each.result());
      Step& step = steps_[i];
      step.opcode = each.opcode;
      if (each.runs_within_another()) continue;
      if (each.opcode != Opcode::Constant) running_[running_count_++] = &step;
      const auto connect = [&](const uint8_t* inputs) {
        for (int k = 0; k < kMaxMapInputs && inputs[k] != Instruction::kNone; ++k)
          step.inputs[k] = &steps_[inputs[k]].value;
      };
      connect(each.joined == Instruction::kNone ? each.inputs
                                                : program.inputs_of_loop(each).data());
      if (each.opcode == Opcode::Constant) {
        step.value = {fill(take(kMapChunk * bytes), each), MapInput::kNumber};
      } else if (each.opcode == Opcode::Map || each.opcode == Opcode::Cast) {
        step.loop = loop_of(each);
        step.room = room_ + each.slot * traversal.block * program.slot_bytes;
        step.operand = nullptr;
        step.value.mask = MapInput::kDense;
      } else if (each.is_sum()) {
        step.room = take(traversal.block * sizeof(double));
        sums_[each.slot] = {find_sum_loops(each), reinterpret_cast<double*>(step.room),
                            static_cast<char*>(const_cast<void*>(addresses[each.operand])), bytes,
                            program.constants[each.function].as<double>()};
        step.sum = sums_ + each.slot;
      } else {
        step.operand = operand++;
        step.operand->open(
            program, each, addresses[each.operand],
            each.opcode == Opcode::Load ? take((traversal.block + kMapChunk) * bytes) : nullptr);
        if (step.operand->has_long_rows()) long_rowed_[long_rowed_count_++] = step.operand;
      }
      if (each.is_output()) connect_output(step, steps_[each.inputs[0]]);
    }
  }

  void run(Range range) {
    if (traversal_.kind == Traversal::Kind::Elements) return run_indices(range.begin, range.end);
    if (traversal_.kind == Traversal::Kind::Slabs) return run_slabs(range);
    for (int64_t item = range.begin; item < range.end; ++item) run_part(item);
  }

 private:
  struct Summation {
    SumLoops loops;
    double* totals;
    char* result;
    int64_t bytes;
    double divisor;
  };
  struct Step {
    Opcode opcode;
    MapInput value;
    const MapInput* inputs[kMaxMapInputs];
    MapLoop loop;
    char* room;
    BlockOperand* operand;  // for a map or cast, the store that it may write straight to
    Summation* sum;
  };

  MapLoop loop_of(const Instruction& each) const {
    if (each.opcode == Opcode::Cast) return find_cast_loop(each.result(), each.dtype());
    if (each.joined == Instruction::kNone) return find_map_loop(each.function, each.dtype());
    return find_joined_loop(each.function, each.joined,
                            program_.instructions[each.inputs[each.joined]].function, each.dtype());
  }

  const void* fill(char* room, const Instruction& constant) const {
    find_move_loop(size_of(constant.result()))(
        {room, &program_.constants[constant.function], 1, kMapChunk, 0, 1, 0, 0});
    return room;
  }

  // An output's input is never a constant.
  static void connect_output(const Step& output, Step& source) {
    if (source.opcode == Opcode::Load) return source.operand->require_dense();
    if (output.opcode == Opcode::Store) source.operand = output.operand;
  }

  std::span<Summation> sums() { return {sums_, static_cast<size_t>(program_.sums)}; }

  void run_indices(int64_t begin, int64_t end) {
    while (begin < end) {
      int64_t count = std::min(traversal_.block, end - begin);
      for (int k = 0; k < long_rowed_count_; ++k)
        count = std::min(count, long_rowed_[k]->left_in_row(begin));
      run_block(begin, count);
      begin += count;
    }
  }

  void run_slabs(Range range) {
    const int64_t size = traversal_.item_size, inner = program_.sum_shape.inner;
    for (int64_t slab = range.begin; slab < range.end; slab += slabs_) {
      slabs_ = std::min(traversal_.block / size, range.end - slab);
      run_block(slab * size, slabs_ * size);
      put_sums(slab * inner, slabs_ * inner, slabs_ * inner);
    }
  }

  void run_part(int64_t item) {
    const SumShape& shape = program_.sum_shape;
    const bool has_strips = traversal_.kind == Traversal::Kind::Strips;
    const int64_t part = item / traversal_.strips, parts = shape.parts();
    const int64_t column = item % traversal_.strips * traversal_.block;
    const int64_t first = part % parts * shape.part_length;
    const int64_t rows = std::min(shape.part_length, shape.length - first);
    const int64_t begin = (part / parts * shape.length + first) * shape.inner + column;
    width_ = has_strips ? std::min(traversal_.block, shape.inner - column) : traversal_.width;
    phase_ = 0;
    for (Summation& sum : sums()) std::fill_n(sum.totals, width_, 0.0);
    if (!has_strips) run_indices(begin, begin + rows * shape.inner);
    for (int64_t row = 0; row < rows && has_strips; ++row)
      run_indices(begin + row * shape.inner, begin + row * shape.inner + width_);
    put_sums(part * shape.inner + column, width_, has_strips ? width_ : shape.inner);
  }

  void put_sums(int64_t at, int64_t width, int64_t count) {
    for (Summation& sum : sums())
      sum.loops.put(sum.result + at * sum.bytes, sum.totals, width, count, sum.divisor);
  }

  void run_block(int64_t begin, int64_t count) {
    for (Step* running : std::span(running_, running_count_)) {
      Step& step = *running;
      if (step.opcode == Opcode::Map || step.opcode == Opcode::Cast) {
        char* place = step.operand != nullptr ? step.operand->place_of(begin, count) : nullptr;
        step.value.data = place = place != nullptr ? place : step.room;
        step.loop(place, step.inputs, count);
      } else if (step.opcode == Opcode::Load) {
        step.value = step.operand->load(begin, count, longest_);
      } else if (step.opcode == Opcode::Store) {
        const void* values = step.inputs[0]->data;
        if (step.operand->place_of(begin, count) != values)
          step.operand->store(values, begin, count);
      } else {
        add_terms(*step.sum, step.inputs[0]->data, count);
      }
    }
    if (width_ > 0) phase_ = (phase_ + count) % width_;
  }

  void add_terms(const Summation& sum, const void* terms, int64_t count) const {
    const SumShape& shape = program_.sum_shape;
    if (traversal_.kind == Traversal::Kind::Slabs)
      return sum.loops.sum_slabs(sum.totals, terms, slabs_, shape.length, shape.inner);
    sum.loops.add_in_rounds(sum.totals, width_, phase_, terms, count);
  }

  alignas(64) char room_[Workspace::kBytes];
  const Fused& program_;
  const Traversal& traversal_;
  int64_t longest_, slabs_ = 0, width_ = 0, phase_ = 0;
  int long_rowed_count_ = 0, running_count_ = 0;
  Step steps_[Fused::kMostInstructions];
  Step* running_[Fused::kMostInstructions];
  BlockOperand operands_[Fused::kMostOperands];
  BlockOperand* long_rowed_[Fused::kMostOperands];
  Summation sums_[Fused::kMostSums];
};

}  // namespace

void Fused::run_on_cpu(const void* const* addresses, Share share) const {
  if (count == 0) return;
  const Traversal traversal(*this);
  if (count <= traversal.block && share.is_whole())
    return Interpreter(*this, traversal, addresses).run({0, traversal.items, 0});
  // Threads take plain elements in whole chunks, which keeps their vectors aligned.
  const int64_t unit = sums == 0 && share.is_whole() ? kMapChunk : 1;
  const int64_t cost = unit * traversal.item_size * std::max(1, size / 4);
  // A small array is left in the cache of the core that made it, however long the program.
  const int64_t fewest = 4096 / (unit * traversal.item_size);
  parallel_for(
      share, ceil_div(traversal.items, unit), std::max(grain_for(cost), fewest), [&](Range range) {
        Interpreter(*this, traversal, addresses)
            .run({range.begin * unit, std::min(traversal.items, range.end * unit), range.worker});
      });
}

void Sum::cpu(const Operands& operands) const {
  Fused program;
  write_program(program, false);
  const void* const addresses[] = {operands.result, operands.x, operands.other};
  program.run_on_cpu(addresses, {});
}

}  // namespace reel::detail
