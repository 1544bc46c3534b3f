#include "core/program/replay.h"
#include "core/launch/fault.h"

#include <chrono>
#include <numeric>
#include <utility>

#include "core/program/passes.h"
#include "core/tensor/copy.h"
#include "core/tensor/geometry.h"
#include "core/tensor/impl.h"

namespace reel::detail {
namespace {

char* address_of(const Tensor& tensor) {
  const TensorImpl& view = impl_of(tensor);
  return view.storage->values() + view.byte_offset;
}

}  // namespace

bool lives_in_arena(const Buffer& buffer, Device device) {
  return buffer.role == Buffer::Role::Temporary ||
         (device.is_cuda() && buffer.role != Buffer::Role::Captured);
}

std::shared_ptr<Storage> make_arena(int64_t bytes, Device device) {
  auto arena = std::make_shared<Storage>();
  arena->block = Block(bytes, device);
  arena->data = arena->block.data();
  arena->bytes = bytes;
  arena->device = device;
  return arena;
}

Replay::Replay(Program program, ArenaPlan plan)
    : program_(std::move(program)),
      plan_(std::move(plan)),
      bases_(program_.buffers.size()),
      written_(program_.buffers.size()),
      used_(program_.buffers.size()) {
  if (compiler_settings().verifies) verify(program_, plan_);
  std::vector<int64_t> part_bytes(program_.buffers.size());
  for (const Stretch& stretch : program_.stretches) {
    for (const auto& [buffer, offset] : stretch.offsets)
      part_bytes[buffer] = program_.buffers[buffer].bytes / stretch.parts;
  }
  for (const Command& command : program_.commands) {
    if (command.type->communicates()) communicating_.push_back(&command);
    const auto prepare = command.type->prepare;
    if (prepare != nullptr) plans_.push_back(prepare(command.parameters.data(), program_.device));
    calls_.push_back({command.type->run, command.parameters.data(),
                      prepare != nullptr ? plans_.back().get() : nullptr,
                      std::ssize(element_counts_), std::ssize(command.accesses)});
    for (const BufferAccess& use : command.accesses) {
      const bool is_given = use.buffer != kNoBuffer;
      element_counts_.push_back(is_given ? product(use.shape, 0, use.shape.size()) : 0);
      part_bytes_.push_back(is_given ? part_bytes[use.buffer] : 0);
      if (is_given) used_[use.buffer] = true;
      if (use.writes()) written_[use.buffer] = true;
    }
  }
  for (size_t buffer = 0; buffer < written_.size(); ++buffer) {
    const auto& captured = program_.buffers[buffer].captured;
    if (captured) captured_.push_back(captured.get());
    if (captured && written_[buffer]) written_captured_.push_back(captured.get());
  }
}

void Replay::use_arena(std::shared_ptr<Storage> arena) {
  const Device device = program_.device;
  if (device.is_cuda() && cuda::is_in_callers_capture(device.index())) keep_for_callers_capture();
  arena_ = std::move(arena);
  graph_ = nullptr;
  addresses_.clear();
  patches_.clear();
  staged_arguments_.clear();
  staged_results_.clear();
  if (arena_ == nullptr) return;

  for (size_t buffer = 0; buffer < bases_.size(); ++buffer) {
    if (const auto& captured = program_.buffers[buffer].captured) {
      bases_[buffer] = captured->data;
    } else if (plan_.offsets[buffer] != ArenaPlan::kElsewhere) {
      bases_[buffer] = arena_->data + plan_.offsets[buffer];
    }
  }
  for (const Stretch& stretch : program_.stretches) {
    for (const auto& [buffer, offset] : stretch.offsets)
      bases_[buffer] = bases_[stretch.buffer] + offset;
  }
  for (const Command& command : program_.commands) {
    for (const BufferAccess& use : command.accesses) {
      const bool is_given = use.buffer != kNoBuffer;
      const bool is_patched = is_given && !device.is_cuda() &&
                              (program_.buffers[use.buffer].role == Buffer::Role::Argument ||
                               program_.buffers[use.buffer].role == Buffer::Role::Result);
      if (is_patched) patches_.push_back({addresses_.size(), use.buffer, use.byte_offset});
      addresses_.push_back(is_given && !is_patched ? bases_[use.buffer] + use.byte_offset
                                                   : nullptr);
    }
  }

  if (!device.is_cuda()) return;
  for (const BufferAccess& use : program_.arguments) staged_arguments_.push_back(arena_tensor(use));
  for (const BufferAccess& use : program_.results) staged_results_.push_back(arena_tensor(use));
}

// Neither a CUDA graph nor a plan may be destroyed inside a capture.
Replay::~Replay() {
  if (program_.device.is_cuda() && cuda::is_in_callers_capture(program_.device.index()))
    keep_for_callers_capture();
}

void Replay::keep_for_callers_capture() const {
  const int device = program_.device.index();
  cuda::keep_for_capture(device, graph_);
  cuda::keep_for_capture(device, arena_);
  for (const Resource& plan : plans_) cuda::keep_for_capture(device, plan);
  for (const Buffer& buffer : program_.buffers) cuda::keep_for_capture(device, buffer.captured);
}

Tensor Replay::arena_tensor(const BufferAccess& use) const {
  if (use.buffer == kNoBuffer) return {};
  return make_tensor(arena_, bases_[use.buffer] - arena_->data, use.shape, use.strides, use.dtype);
}

void Replay::run_commands(Stream stream, Observer* observer, const bool& has_stopped) const {
  auto stretch = program_.stretches.begin();
  for (int index = 0; index < std::ssize(calls_) && !has_stopped; ++index) {
    if (stretch != program_.stretches.end() && stretch->first == index) {
      run_stretch(*stretch, observer);
      index = stretch++->last - 1;
      continue;
    }
    const Call& call = calls_[index];
    const OperandList operands{addresses_.data() + call.first_operand,
                               element_counts_.data() + call.first_operand, call.operands};
    if (observer != nullptr) observer->before(index);
    try {
      call.run({call.parameters, operands, call.plan, program_.device, stream});
    } catch (const RefusedValue& refusal) {
      throw RefusedValue(with_label(refusal.what(), program_.commands[index].label));
    }
    if (observer != nullptr)
      observer->after(index, {operands.addresses, static_cast<size_t>(operands.size)});
  }
}

// A kernel finds its parts at their usual offsets, so a Slice buffer's address is set back by the
// parts before the slice.
void Replay::run_stretch(const Stretch& stretch, Observer* observer) const {
  using Clock = std::chrono::steady_clock;
  const auto now = [&] { return observer != nullptr ? Clock::now() : Clock::time_point(); };
  const auto since = [&](auto start) {
    return std::chrono::duration<double>(now() - start).count();
  };
  const int64_t slices = stretch.slices(), length = stretch.last - stretch.first;
  std::vector<double> seconds(observer != nullptr ? worker_slots(slices) * length : 0);
  const auto stretch_start = now();
  parallel_for(slices, 1, [&](Range range) {
    const int64_t slot = slot_of(range, slices);
    for (int64_t slice = range.begin; slice < range.end; ++slice) {
      const int64_t first = slice * stretch.parts_in_slice;
      const Share share{first, std::min(stretch.parts, first + stretch.parts_in_slice),
                        stretch.parts, range.worker};
      for (int64_t i = 0; i < length; ++i) {
        const Call& call = calls_[stretch.first + i];
        void* addresses[Slicing::kMostOperands];
        for (int64_t k = 0, at = call.first_operand; k < call.operands; ++k, ++at) {
          const int64_t shift =
              part_bytes_[at] != 0 ? slot * stretch.bytes_for_worker - first * part_bytes_[at] : 0;
          addresses[k] = static_cast<char*>(addresses_[at]) + shift;
        }
        const auto start = now();
        call.run({call.parameters,
                  {addresses, element_counts_.data() + call.first_operand, call.operands},
                  call.plan,
                  program_.device,
                  nullptr,
                  share});
        if (observer != nullptr) seconds[slot * length + i] += since(start);
      }
    }
  });
  if (observer == nullptr) return;
  const double scale =
      since(stretch_start) / std::accumulate(seconds.begin(), seconds.end(), 1e-12);
  for (int64_t i = 0; i < std::ssize(seconds); ++i)
    observer->add_time(stretch.first + static_cast<int>(i % length), seconds[i] * scale);
}

Tensors Replay::run(std::span<const Tensor> arguments, Observer* observer) {
  Tensors results;
  results.reserve(program_.results.size());
  for (const BufferAccess& use : program_.results) {
    results.push_back(use.buffer == kNoBuffer
                          ? Tensor()
                          : allocate("graphed", use.shape, {use.dtype, program_.device}));
  }
  for (Storage* captured : written_captured_) captured->note_write({0, captured->bytes});
  if (program_.device.is_cuda()) {
    run_on_gpu(arguments, results, observer);
  } else {
    run_on_cpu(arguments, results, observer);
  }
  return results;
}

void Replay::resolve_addresses() {
  for (Storage* captured : captured_) captured->values();
  for (const Patch& patch : patches_)
    addresses_[patch.slot] = bases_[patch.buffer] + patch.byte_offset;
}

void Replay::run_at(std::span<char* const> places, const bool& has_stopped) {
  auto place = places.begin();
  for (const auto* uses : {&program_.arguments, &program_.results}) {
    for (const BufferAccess& use : *uses) bases_[use.buffer] = *place++;
  }
  resolve_addresses();
  for (Storage* captured : written_captured_)
    captured->version.fetch_add(1, std::memory_order_relaxed);
  run_commands(nullptr, nullptr, has_stopped);
}

void Replay::run_on_cpu(std::span<const Tensor> arguments, const Tensors& results,
                        Observer* observer) {
  staged_arguments_.resize(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const int buffer = program_.arguments[i].buffer;
    if (!used_[buffer]) continue;
    if (arguments[i].is_contiguous()) {
      bases_[buffer] = address_of(arguments[i]);
      continue;
    }
    Tensor& staged = staged_arguments_[i];
    if (!staged.defined())
      staged = allocate("graphed", arguments[i].shape(), arguments[i].options());
    copy_into(staged, arguments[i]);
    bases_[buffer] = address_of(staged);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) bases_[program_.results[i].buffer] = address_of(results[i]);
  }
  resolve_addresses();

  const auto write_back = [&] {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!written_[program_.arguments[i].buffer]) continue;
      if (!arguments[i].is_contiguous()) copy_into(arguments[i], staged_arguments_[i]);
      impl_of(arguments[i]).storage->note_write(extent_of(impl_of(arguments[i])));
    }
  };
  try {
    run_commands(nullptr, observer);
  } catch (const Error&) {
    write_back();  // An eager step would have got this far too.
    throw;
  }
  write_back();
}

void Replay::run_on_gpu(std::span<const Tensor> arguments, const Tensors& results,
                        Observer* observer) {
  const int device = program_.device.index();
  // A graph cannot be launched inside a capture, so there its commands are issued again.
  const bool is_captured = cuda::is_in_callers_capture(device);
  if (observer != nullptr)
    cuda::refuse_in_callers_capture(device, "graphed", "profile or check a step");
  if (is_captured) keep_for_callers_capture();
  if (!is_captured && graph_ == nullptr)
    graph_ = cuda::capture(device, [&](Stream stream) { run_commands(stream, nullptr); });
  for (const Command* command : communicating_) command->type->announce(command->parameters.data());
  // Each launch costs microseconds, so the copies on either side of the graph share one. A caller's
  // capture must keep their tensors alive, which a copy of its own sees to.
  std::vector<cuda::ByteCopy> copies;
  const auto copy = [&](const Tensor& destination, const Tensor& source) {
    if (is_captured || !source.is_contiguous() || !destination.is_contiguous())
      return copy_into(destination, source);
    copies.push_back(
        {address_of(destination), address_of(source), source.numel() * size_of(source.dtype())});
  };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (used_[program_.arguments[i].buffer]) copy(staged_arguments_[i], arguments[i]);
  }
  cuda::copy_together(device, std::exchange(copies, {}));

  if (observer == nullptr && !is_captured) {
    cuda::launch(device, graph_);
  } else {
    const cuda::DeviceScope scope(device);
    run_commands(cuda::stream_of(device), observer);
  }

  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!written_[program_.arguments[i].buffer]) continue;
    copy(arguments[i], staged_arguments_[i]);
    impl_of(arguments[i]).storage->note_write(extent_of(impl_of(arguments[i])));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) copy(results[i], staged_results_[i]);
  }
  cuda::copy_together(device, copies);
}

}  // namespace reel::detail
