#include <reel/autograd/control.h>

#include "autograd/processor/mailbox.h"
#include "core/fail.h"
#include "core/program/recorder.h"
#include "core/tensor/copy.h"
#include "core/tensor/dtypes.h"
#include "core/tensor/geometry.h"
#include "core/tensor/impl.h"

namespace reel {

using namespace detail;

void Mailbox::post(double value) noexcept {
  number_ = std::bit_cast<uint64_t>(is_nan(value) ? double{NAN} : value);
}

void Mailbox::post(const Tensor& values) {
  const char* first = impl_of(values).storage->data;
  const std::scoped_lock lock(writing_);
  const uint64_t next = turn_ + 1;
  while (readers_[next % 2] != 0) std::this_thread::yield();
  slots_[next % 2].assign(first, first + values.numel() * size_of(dtype));
  turn_ = next;
  number_ = kNoNumber;
}

bool Mailbox::fetch(Seen& seen, char* values) noexcept {
  const Seen now{number_, turn_};
  if (now.number == seen.number && (now.number != kNoNumber || now.turn == seen.turn)) return true;
  if (now.number != kNoNumber) {
    with_type(dtype, [&]<class T>() {
      std::fill_n(reinterpret_cast<T*>(values), product(shape, 0, shape.size()),
                  convert<T>(std::bit_cast<double>(now.number)));
    });
    seen = now;
    return true;
  }
  ++readers_[now.turn % 2];
  const bool is_current = turn_ == now.turn;
  if (is_current) {
    std::ranges::copy(slots_[now.turn % 2], values);
    seen = now;
  }
  --readers_[now.turn % 2];
  return is_current;
}

Control::Control(const Tensor& start) {
  if (!start.defined()) fail("Control", "start is an undefined tensor");
  mailbox_ = std::make_shared<Mailbox>(start.shape(), start.dtype());
  set(start);
}

void Control::set(double value) noexcept { mailbox_->post(value); }

void Control::set(const Tensor& values) {
  constexpr const char* kOp = "Control::set";
  refuse_while_recording(kOp, "set a Control", "Call it outside the step");
  if (!values.defined()) fail(kOp, "values is an undefined tensor");
  if (!broadcasts_to(values.shape(), mailbox_->shape) ||
      kind_of(values.dtype()) > kind_of(mailbox_->dtype))
    fail(kOp, values.dtype(), " of shape ", values.shape(), " does not fit in ", mailbox_->dtype,
         " of shape ", mailbox_->shape);
  const Tensor staged = allocate(kOp, mailbox_->shape, {mailbox_->dtype});
  copy_into(staged, values.device().is_cuda() ? transfer(values, Device::cpu()) : values);
  mailbox_->post(staged);
}

Tensor Control::value() const {
  if (!Mailbox::is_followed)
    refuse_while_recording("Control::value", "follow a Control", "Pass its value() as an argument");
  const OutsideRecording lasting;
  Tensor copy = allocate("Control::value", mailbox_->shape, {mailbox_->dtype});
  Storage& storage = *impl_of(copy).storage;
  for (Mailbox::Seen seen; !mailbox_->fetch(seen, storage.data);) std::this_thread::yield();
  storage.is_read_only = true;
  storage.source = mailbox_;
  return copy;
}

}  // namespace reel
