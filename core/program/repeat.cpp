// The parameter block holds the whole program: a header, and for each command a Call, its own
// parameters and its Operands. So an audit compares it like any other.
#include "core/program/repeat.h"

#include "core/launch/launch.h"
#include "core/launch/solo.h"
#include "core/program/passes.h"
#include "core/tensor/geometry.h"

namespace reel::detail {
namespace {

struct Repeat {
  static constexpr int64_t kMostOperands = 128;

  // At run t it lies offset + t * pitch + t % 2 * swing bytes into an operand of the whole.
  struct Operand {
    int64_t whole = -1, offset = 0, pitch = 0, swing = 0, count = 0;
  };
  struct Call {
    const KernelType* type;
    int64_t parameter_words, operand_count;

    const uint64_t* parameters() const { return reinterpret_cast<const uint64_t*>(this + 1); }
    const Operand* operands() const {
      return reinterpret_cast<const Operand*>(parameters() + parameter_words);
    }
    const Call* next() const { return reinterpret_cast<const Call*>(operands() + operand_count); }
  };

  int64_t steps, calls, scratch_bytes;

  const Call* first() const { return reinterpret_cast<const Call*>(this + 1); }

  std::vector<Resource> prepare(Device device) const {
    std::vector<Resource> plans;
    for (const Call* call = first(); std::ssize(plans) < calls; call = call->next())
      plans.push_back(call->type->prepare != nullptr
                          ? call->type->prepare(call->parameters(), device)
                          : nullptr);
    return plans;
  }

  void run(const KernelCall& outer, const std::vector<Resource>& plans) const {
    const Solo* solo = Solo::current();
    void* addresses[kMostOperands];
    int64_t counts[kMostOperands];
    for (int64_t t = 0; t < steps; ++t) {
      const Call* call = first();
      for (const Resource& plan : plans) {
        for (int64_t k = 0; k < call->operand_count; ++k) {
          const auto [whole, offset, pitch, swing, count] = call->operands()[k];
          addresses[k] = whole < 0 ? nullptr
                                   : static_cast<char*>(outer.operands.addresses[whole]) +
                                         (offset + t * pitch + t % 2 * swing);
          counts[k] = count;
        }
        call->type->run({call->parameters(),
                         {addresses, counts, call->operand_count},
                         plan.get(),
                         outer.device,
                         outer.stream});
        if (solo != nullptr && solo->has_stopped) return;
        call = call->next();
      }
    }
  }
};

const Repeat& repeat_of(const void* parameters) { return *static_cast<const Repeat*>(parameters); }

constexpr KernelType kRepeat{
    .run =
        [](const KernelCall& call) {
          const Repeat& repeat = repeat_of(call.parameters);
          if (call.plan == nullptr) return repeat.run(call, repeat.prepare(call.device));
          repeat.run(call, *static_cast<const std::vector<Resource>*>(call.plan));
        },
    .scratch_bytes = [](const void* parameters,
                        Device) { return repeat_of(parameters).scratch_bytes; },
    .prepare = [](const void* parameters, Device device) -> Resource {
      return std::make_shared<std::vector<Resource>>(repeat_of(parameters).prepare(device));
    },
    .checks_values = true};

template <class T>
void append_words(std::vector<uint64_t>& words, const T& item) {
  words.resize(words.size() + sizeof(T) / sizeof(uint64_t));
  std::memcpy(&words.back() + 1 - sizeof(T) / sizeof(uint64_t), &item, sizeof(T));
}

}  // namespace

void launch_repeated(const char* name, const Program& program, int64_t steps,
                     const Repeated& tensors) {
  std::vector<Repeat::Operand> places(program.buffers.size());
  std::vector<Binding> bindings{{nullptr, Access::Scratch, true}};
  const auto bind = [&](const Tensor& tensor, Access access) {
    bindings.push_back({&tensor, access, false});
    return std::pair(std::ssize(bindings) - 1, tensor.shape()[-1] * size_of(tensor.dtype()));
  };
  auto argument = program.arguments.begin(), result = program.results.begin();
  for (const Tensor& input : tensors.inputs) {
    const auto [whole, pitch] = bind(input, Access::Read);
    places[argument++->buffer] = {.whole = whole, .pitch = pitch};
  }
  for (const Tensor& output : tensors.outputs) {
    const auto [whole, pitch] = bind(output, Access::Write);
    places[result++->buffer] = {.whole = whole, .pitch = pitch};
  }
  for (const Tensor& state : tensors.states) {
    const auto [whole, pitch] = bind(state, Access::Update);
    places[argument++->buffer] = {.whole = whole, .swing = pitch};
    places[result++->buffer] = {.whole = whole, .offset = pitch, .swing = -pitch};
  }

  std::vector<Lifetime> lifetimes = lifetimes_of(program);
  Tensors captured(program.buffers.size());
  for (size_t buffer = 0; buffer < places.size(); ++buffer) {
    if (const auto& storage = program.buffers[buffer].captured)
      places[buffer].whole = bind(captured[buffer] = whole_of(storage), Access::Read).first;
    if (places[buffer].whole >= 0) lifetimes[buffer].last = lifetimes[buffer].first - 1;
  }
  const ArenaPlan arena = plan_arena(lifetimes);
  if (compiler_settings().verifies) verify(program, arena);

  std::vector<uint64_t> words;
  append_words(words, Repeat{steps, std::ssize(program.commands), arena.bytes});
  for (const Command& command : program.commands) {
    if (std::ssize(command.accesses) > Repeat::kMostOperands)
      fail("scan", command.name, " has ", command.accesses.size(),
           " operands, and in a cell the limit is ", Repeat::kMostOperands);
    append_words(words, Repeat::Call{command.type, std::ssize(command.parameters),
                                     std::ssize(command.accesses)});
    words.insert(words.end(), command.parameters.begin(), command.parameters.end());
    for (const BufferAccess& use : command.accesses) {
      Repeat::Operand operand;
      if (use.buffer != kNoBuffer) {
        operand = places[use.buffer];
        if (operand.whole < 0) operand = {.whole = 0, .offset = arena.offsets[use.buffer]};
        operand.offset += use.byte_offset;
        operand.count = product(use.shape, 0, use.shape.size());
      }
      append_words(words, operand);
    }
  }
  launch_erased({&kRepeat, name, std::as_bytes(std::span(words)), bindings});
}

void launch_again(const Program& program, const std::vector<const Command*>& commands,
                  Tensors& memory) {
  for (const Command* command : commands) {
    Tensors views(command->accesses.size());
    std::vector<Binding> bindings;
    for (const BufferAccess& use : command->accesses) {
      Tensor& view = views[bindings.size()];
      bindings.push_back({&view, use.access, true});
      if (use.buffer == kNoBuffer || use.access == Access::Scratch) continue;
      if (!memory[use.buffer].defined())
        memory[use.buffer] = allocate(command->name, {program.buffers[use.buffer].bytes},
                                      {DType::Bool, program.device});
      view = view_into(memory[use.buffer], use.shape, use.strides, use.byte_offset, use.dtype);
    }
    launch_erased(
        {command->type, command->name, std::as_bytes(std::span(command->parameters)), bindings});
  }
}

Tensor whole_of(const std::shared_ptr<Storage>& storage) {
  return make_tensor(storage, 0, {storage->bytes}, {1}, DType::Bool);
}

}  // namespace reel::detail
