#include "core/program/recorder.h"

#include <ranges>
#include <tuple>

#include "core/fail.h"
#include "core/tensor/copy.h"

namespace reel::detail {
namespace {

uint64_t next_recording_id() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace

Recorder::Recorder(const Program* expected) : id_(next_recording_id()), expected_(expected) {
  active = this;
}

Recorder::Recorder(OfCell) : id_(next_recording_id()), expected_(nullptr), is_of_cell_(true) {}

Recorder::~Recorder() {
  if (!is_of_cell_) active = nullptr;
  // The writes were counted for the step's own tapes, but none has happened.
  for (const auto& storage : written_captured_) --storage->version;
  for (const auto& made : made_views_) {
    if (const auto view = made.lock()) view->escaped = true;
  }
}

void Recorder::refuse(const std::string& message) {
  if (!refusal_) refusal_ = with_label(message);
  throw Error(with_label(message));
}

int Recorder::add_buffer(Buffer buffer) {
  program_.buffers.push_back(std::move(buffer));
  return static_cast<int>(program_.buffers.size()) - 1;
}

void Recorder::adopt(Storage& storage) {
  storage.recording = id_;
  storage.buffer = add_buffer({Buffer::Role::Temporary, storage.bytes});
}

void Recorder::adopt(const std::shared_ptr<TensorImpl>& view) {
  view->recording = id_;
  made_views_.push_back(view);
}

void Recorder::note_use(const Tensor& tensor) {
  const auto& view = Handle::of(tensor);
  if (view->recording != id_) captured_views_.try_emplace(view.get(), view);
}

void Recorder::note_view_or_copy(const Tensor& x, const Tensor& result) {
  const Storage& source = *impl_of(x).storage;
  if (source.recording != id_) return;
  if (program_.buffers[source.buffer].role == Buffer::Role::Argument ||
      maybe_views_.contains(source.buffer)) {
    maybe_views_.insert({source.buffer, impl_of(result).storage->buffer});
  }
}

void Recorder::note_users_write(const Tensor& destination) {
  const Storage& storage = *impl_of(destination).storage;
  if (storage.recording == id_ && maybe_views_.contains(storage.buffer))
    program_.needs_contiguous_arguments = true;
}

std::vector<std::weak_ptr<TensorImpl>> Recorder::captured_views(const Tensors& passed) {
  for (const Tensor& tensor : passed) captured_views_.erase(Handle::of(tensor).get());
  const auto views = std::views::values(captured_views_);
  return {views.begin(), views.end()};
}

void Recorder::require_device(const char* name, Device device) {
  if (has_device_ && device != program_.device) {
    refuse(join(name, is_of_cell_ ? ": the cell of a scan" : ": a graphed step",
                " must stay on one device, but this one uses ", program_.device, " and ", device,
                ". Make every tensor in it on the same device, for example with x.options()"));
  }
  program_.device = device;
  has_device_ = true;
}

BufferAccess Recorder::use_of(const char* name, const Tensor& tensor, Access access) {
  const TensorImpl& view = impl_of(tensor);
  const Storage& storage = *view.storage;
  note_use(tensor);
  int buffer = storage.buffer;
  if (storage.recording == 0 || (is_of_cell_ && storage.recording != id_)) {
    const auto [known, is_new] = captured_buffers_.try_emplace(&storage, kNoBuffer);
    if (is_new) known->second = add_buffer({Buffer::Role::Captured, storage.bytes, view.storage});
    buffer = known->second;
  } else if (storage.recording != id_) {
    refuse(join(name, ": this tensor belongs to a step that another thread is recording"));
  }
  return {buffer, access, view.dtype, view.byte_offset, view.shape, view.strides};
}

bool Recorder::is_next_expected(const Launch& launch) const {
  if (matched_ == expected_->commands.size()) return false;
  const Command& next = expected_->commands[matched_];
  return next.type == launch.type && next.name == launch.name && next.accesses == accesses_ &&
         std::ssize(next.parameters) == ceil_div(std::ssize(launch.parameters), 8) &&
         std::memcmp(next.parameters.data(), launch.parameters.data(), launch.parameters.size()) ==
             0;
}

void Recorder::stop_expecting() {
  if (expected_ != nullptr)
    program_.commands.assign(expected_->commands.begin(), expected_->commands.begin() + matched_);
  expected_ = nullptr;
}

void Recorder::append(const Launch& launch, Device device) {
  require_device(launch.name, device);
  const int64_t scratch_bytes = launch.scratch_bytes(device);
  accesses_.clear();
  for (const Binding& operand : launch.operands) {
    if (operand.has_tensor()) {
      accesses_.push_back(use_of(launch.name, *operand.tensor, operand.access));
    } else if (operand.access == Access::Scratch && scratch_bytes > 0) {
      accesses_.push_back({add_buffer({Buffer::Role::Temporary, scratch_bytes}), Access::Scratch});
    } else {
      accesses_.emplace_back();
    }
  }
  if (is_of_cell_ && launch.type->communicates())
    refuse(join("scan: the cell cannot call ", launch.name,
                ", which talks to other processes. Call it on the results"));
  for (const BufferAccess& use : accesses_) {
    if (is_of_cell_ && use.writes() && program_.buffers[use.buffer].role != Buffer::Role::Temporary)
      refuse(join("scan: the cell cannot write to a tensor that it captures or is given, as its ",
                  launch.name, " does. Return the new value as a state"));
    if (use.writes() && program_.buffers[use.buffer].captured)
      written_captured_.push_back(program_.buffers[use.buffer].captured);
  }
  if (expected_ != nullptr && is_next_expected(launch)) {
    ++matched_;
    return;
  }
  stop_expecting();
  std::vector<uint64_t> parameters(ceil_div(std::ssize(launch.parameters), 8));
  std::memcpy(parameters.data(), launch.parameters.data(), launch.parameters.size());
  program_.commands.push_back(
      {launch.type, launch.name, std::move(parameters), accesses_, {}, current_label()});
}

Tensor Recorder::add_argument(const Shape& shape, Options options) {
  require_device("graphed", options.device);
  Tensor stand_in = allocate("graphed", shape, options);
  program_.arguments.push_back(use_of("graphed", stand_in, Access::Read));
  program_.buffers[program_.arguments.back().buffer].role = Buffer::Role::Argument;
  return stand_in;
}

void Recorder::add_result(const Tensor& tensor) {
  if (!tensor.defined()) {
    program_.results.emplace_back();
    return;
  }
  require_device("graphed", tensor.device());
  const TensorImpl& view = impl_of(tensor);
  const bool is_whole_temporary =
      view.storage->recording == id_ && view.contiguous &&
      view.numel * size_of(view.dtype) == view.storage->bytes &&
      program_.buffers[view.storage->buffer].role == Buffer::Role::Temporary;
  BufferAccess result =
      use_of("graphed", is_whole_temporary ? tensor : copy_of(tensor), Access::Read);
  program_.buffers[result.buffer].role = Buffer::Role::Result;
  program_.results.push_back(result);
}

std::string Recorder::describe_escape(const TensorImpl& view) const {
  std::string origin = "a view of a tensor from outside";
  if (view.storage->recording == id_) {
    origin = "an argument";
    for (const Command& command : program_.commands) {
      for (const BufferAccess& use : command.accesses) {
        if (use.buffer == view.storage->buffer && use.writes()) {
          origin = join("the result of ", command.name);
        }
      }
    }
  }
  return join("graphed: a tensor made inside the step (", origin, ", shape ", view.shape,
              ") is still held after it, and a replay cannot rebind a C++ variable. Write "
              "assign(w, value) in place of w = value, or return the tensor from the step");
}

const Program& Recorder::so_far() const {
  if (refusal_) throw Error(*refusal_);
  return program_;
}

Program Recorder::finish() {
  if (refusal_) throw Error(*refusal_);
  for (const auto& made : made_views_) {
    if (const auto view = made.lock()) {
      stop_expecting();
      throw Error(describe_escape(*view));
    }
  }
  const auto outline = [](const Program& each) {
    return std::tie(each.device, each.buffers, each.arguments, each.results,
                    each.needs_contiguous_arguments);
  };
  if (expected_ != nullptr &&
      (matched_ < expected_->commands.size() || outline(program_) != outline(*expected_)))
    stop_expecting();
  return std::move(program_);
}

void note_memory(const char* op, int64_t length, const Tensor& state) {
  Recorder* recorder = Recorder::current();
  if (recorder == nullptr) return;
  const Storage* storage = state.defined() ? impl_of(state).storage.get() : nullptr;
  // Of a state that the step has computed, nothing can be said.
  if (storage == nullptr || storage->recording == 0)
    recorder->ops_with_memory.push_back({op, length, storage});
}

void refuse_while_recording(const char* op, const char* action, const char* remedy) {
  if (Recorder* recorder = Recorder::current()) {
    if (recorder->is_of_cell())
      recorder->refuse(join("scan: the cell cannot ", action, ", as ", op,
                            " does, because its C++ runs only once. Choose with where(), and do "
                            "the rest outside the cell"));
    recorder->refuse(join(op, ": cannot ", action,
                          " inside a graphed step, because a replay would not do it again. ",
                          remedy));
  }
}

}  // namespace reel::detail
