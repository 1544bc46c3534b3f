#include <reel/autograd/tape.h>
#include <reel/distributed.h>
#include <reel/ops/creation.h>

#include <cstdlib>

#include "autograd/tape/arithmetic.h"
#include "autograd/tape/taping.h"
#include "core/launch/launch.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"
#include "core/tensor/geometry.h"
#include "distributed/group.h"

namespace reel {

using namespace detail;

class detail::Membership {
 public:
  explicit Membership(std::shared_ptr<Group> joined) : group(std::move(joined)) {}
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership() {
    if (group != nullptr) group->leave(std::uncaught_exceptions() > exceptions_);
  }

  const std::shared_ptr<Group> group;  // null in a world of one
  const Device device = group != nullptr ? group->device : Device::best();

 private:
  int exceptions_ = std::uncaught_exceptions();
};

namespace {

struct Collective {
  struct Operands : Named {
    InOut data;
  };
  Transfer transfer;
  int64_t group_number;

  const char* name() const { return name_of(transfer.intent.call); }
  std::shared_ptr<Group> prepare(Device /*device*/) const {
    return Group::with_number(static_cast<int>(group_number));
  }
  void announce() const { prepare(Device::cpu())->agree(transfer.intent); }
  void cpu(const Operands& operands, const std::shared_ptr<Group>& group) const {
    group->run(transfer, operands.data);
  }
  void cuda(const Operands& operands, const std::shared_ptr<Group>& group, Stream stream) const {
    group->enqueue(transfer, operands.data, stream);
  }
};

bool has_mpi_started() {
  int has_started = 0, has_ended = 0;
  MPI_Initialized(&has_started);
  MPI_Finalized(&has_ended);
  if (has_ended != 0) fail("World", "MPI has already been finalised");
  return has_started != 0;
}

// Alone, a program need not pay for starting MPI's daemon. These are the marks of Open MPI, of
// MPICH and of Slurm.
bool start_mpi_if_launched() {
  if (has_mpi_started()) return true;
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  if (!is_set("OMPI_COMM_WORLD_SIZE") && !is_set("PMI_RANK") && !is_set("PMIX_RANK")) return false;
  int level = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  std::atexit([] {
    int has_ended = 0;
    MPI_Finalized(&has_ended);
    if (has_ended == 0) MPI_Finalize();
  });
  return true;
}

std::shared_ptr<Membership> join_world(MPI_Comm communicator) {
  refuse_while_recording("World", "make one", "Make it before the step");
  int size = 1;
  if (communicator != MPI_COMM_NULL) MPI_Comm_size(communicator, &size);
  return std::make_shared<Membership>(size > 1 ? Group::form(communicator) : nullptr);
}

Intent intent_of(Call call, const Tensors& tensors, Device device, int root = 0) {
  Intent intent{call, std::ssize(tensors), 0, root};
  const auto mix = [&](uint64_t word) {
    intent.hash = (intent.hash ^ word) * 0x9e3779b97f4a7c15 + (intent.hash >> 29) + 1;
  };
  for (const Tensor& tensor : tensors) {
    if (tensor.device().is_cuda() && tensor.device() != device)
      fail(name_of(call), "this rank's device is ", device, ", but a tensor is on ",
           tensor.device());
    if (call != Call::Broadcast && tensor.dtype() == DType::Bool)
      fail(name_of(call), "cannot add up Bool; cast() it to an integer");
    impl_of(tensor).storage->require_writable(name_of(call));
    if (may_overlap_itself(tensor))
      fail(name_of(call), "a tensor of shape ", tensor.shape(),
           " has elements that share memory; clone() it first");
    intent.elements += tensor.numel();
    for (const int64_t word : {int64_t{tensor.shape().size()}, static_cast<int64_t>(tensor.dtype()),
                               int64_t{tensor.device().is_cuda()}})
      mix(word);
    for (const int64_t size : tensor.shape()) mix(size);
  }
  return intent;
}

// Without a buffer, the ranks only compare their intents.
void send(const Group& group, const Intent& intent, Tensor buffer = {}) {
  Transfer transfer{intent, 0, DType::Bool};
  if (buffer.defined()) {
    transfer.dtype = is_complex(buffer.dtype()) ? real_dtype(buffer.dtype()) : buffer.dtype();
    transfer.count = buffer.numel() * size_of(buffer.dtype()) /
                     (intent.call == Call::Broadcast ? 1 : size_of(transfer.dtype));
  } else {
    buffer = filled(name_of(intent.call), {}, false, {DType::Bool, group.device});
  }
  launch(Collective{transfer, group.number}, {.data = buffer});
}

void exchange(const Group* group, const Intent& intent, const Tensors& tensors) {
  if (group == nullptr) return;
  const NoGrad untaped;
  if (tensors.empty()) send(*group, intent);
  for (const auto& alike : group_alike(tensors)) {
    const Options options = tensors[alike[0]].options();
    int64_t count = 0;
    for (const size_t i : alike) count += tensors[i].numel();
    const Tensor buffer = allocate(name_of(intent.call), {count}, options);
    Tensors parts;
    int64_t offset = 0;
    for (const size_t i : alike) {
      const Shape& shape = tensors[i].shape();
      parts.push_back(view_into(buffer, shape, contiguous_strides(shape), offset, options.dtype));
      copy_into(parts.back(), tensors[i]);
      offset += tensors[i].numel() * size_of(options.dtype);
    }
    send(*group, intent, buffer);
    for (size_t k = 0; k < alike.size(); ++k) assign(tensors[alike[k]], parts[k]);
  }
}

}  // namespace

World::World()
    : membership_(join_world(start_mpi_if_launched() ? MPI_COMM_WORLD : MPI_COMM_NULL)) {}

World::World(MPI_Comm communicator) {
  if (!has_mpi_started()) fail("World", "a communicator needs MPI_Init to have been called");
  if (communicator == MPI_COMM_NULL) fail("World", "the communicator is MPI_COMM_NULL");
  membership_ = join_world(communicator);
}

int World::rank() const { return membership_->group != nullptr ? membership_->group->rank : 0; }
int World::size() const { return membership_->group != nullptr ? membership_->group->size : 1; }
Device World::device() const { return membership_->device; }

void World::broadcast(const Tensors& tensors, int root) const {
  if (root < 0 || root >= size())
    fail("broadcast", "the root must be from 0 to ", size() - 1, ", got ", root);
  exchange(membership_->group.get(), intent_of(Call::Broadcast, tensors, device(), root), tensors);
}

void World::all_reduce(const Tensors& tensors) const {
  exchange(membership_->group.get(), intent_of(Call::AllReduce, tensors, device()), tensors);
}

void World::average_gradients(const Tensors& parameters) const {
  Tensors gradients;
  for (const Tensor& each : parameters) {
    require_parameter("average_gradients", each, gradients.size());
    gradients.push_back(each.grad());
  }
  const Intent intent = intent_of(Call::AverageGradients, gradients, device());
  const Group* group = membership_->group.get();
  if (group == nullptr) return;
  if (gradients.empty()) send(*group, intent);
  for (const auto& alike : group_alike(gradients)) {
    const auto [dtype, place] = gradients[alike[0]].options();
    std::vector<CarryGradients::Row> rows;
    int64_t count = 0;
    for (const size_t i : alike) {
      rows.push_back(
          {.gradient = gradients[i], .has_gradient = impl_of(gradients[i]).storage->has_gradient});
      count += numbers_in(gradients[i].numel(), dtype) + 1;
    }
    Tensor parcels = allocate("average_gradients", {count}, {real_dtype(dtype), place});
    launch(CarryGradients{0, dtype}, {.packed = parcels}, rows);
    send(*group, intent, parcels);
    launch(CarryGradients{size(), dtype}, {.summed = parcels}, rows);
  }
}

}  // namespace reel
