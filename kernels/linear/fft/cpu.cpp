// Threads share out the frames, and hand them to one complex plan. A frame passes through a buffer
// if it is padded, or if it is real and of odd size.
#include <tuple>

#include "core/fail.h"
#include "core/platform/copy_bytes.h"
#include "kernels/linear/fft/cpu_halves.h"
#include "kernels/linear/fft/cpu_plan.h"
#include "kernels/linear/fft/plan_cache.h"
#include "kernels/linear/fft/unit_roots.h"

namespace reel::detail {
namespace {

struct CpuPlan : FftPlan {
  std::shared_ptr<CpuFftPlan> complex;
  std::vector<char> turns;  // if it goes by halves
  int64_t buffer_bytes;

  CpuPlan(const Fft& kernel, MakeCpuFftPlan make) {
    const bool is_inverse = kernel.kind == FftKind::Inverse || kernel.kind == FftKind::ToReal;
    const bool has_halves = kernel.is_real() && kernel.size % 2 == 0;
    const int64_t size = has_halves ? kernel.size / 2 : kernel.size;
    complex = make(size, is_inverse, kernel.dtype);
    buffer_bytes = round_up(size * 2 * size_of(kernel.dtype), 64) + 64;
    if (!has_halves) return;
    with_floating_type(kernel.dtype, [&]<class T>() {
      const UnitRoots<T> roots(kernel.size, is_inverse);
      turns.resize((kernel.size / 4 + 1) * sizeof(Complex<T>));
      for (int64_t k = 0; k <= kernel.size / 4; ++k)
        reinterpret_cast<Complex<T>*>(turns.data())[k] =
            roots[k] * Complex<T>(0, is_inverse ? 1 : -1);
    });
  }

  int64_t bytes_for_worker() const {
    return 2 * complex->batch * buffer_bytes + round_up(complex->work_bytes, 64);
  }
};

std::shared_ptr<CpuPlan> find_plan(const Fft& kernel) try {
  static auto* const cache =
      new PlanCache<std::tuple<FftKind, int64_t, DType, uintptr_t>, CpuPlan>();
  const MakeCpuFftPlan make = find_cpu_fft_maker();
  return cache->find({kernel.kind, kernel.size, kernel.dtype, reinterpret_cast<uintptr_t>(make)},
                     [&] { return std::make_shared<CpuPlan>(kernel, make); });
} catch (const std::bad_alloc&) {
  fail("out of memory", "no room for the tables of ", kernel.name(), " at size ", kernel.size);
}

template <class T>
class Framer {
  using Number = Complex<T>;

 public:
  Framer(const Fft& kernel, const Fft::Operands& operands, const CpuPlan& plan)
      : kernel_(kernel), operands_(operands), plan_(plan), has_halves_(!plan.turns.empty()) {}

  void run(Range range, char* scratch) const {
    const int64_t batch = plan_.complex->batch;
    const auto buffer = [&](int64_t number) {
      return reinterpret_cast<Number*>(scratch + number * plan_.buffer_bytes);
    };
    const void* inputs[CpuFftPlan::kLargestBatch];
    void* outputs[CpuFftPlan::kLargestBatch];
    for (int64_t first = range.begin; first < range.end; first += batch) {
      const int64_t count = std::min(batch, range.end - first);
      for (int64_t i = 0; i < count; ++i) {
        inputs[i] = input_of(first + i, buffer(i));
        void* place = place_of_output(first + i);
        outputs[i] = place != nullptr ? place : buffer(batch + i);
      }
      plan_.complex->run(inputs, outputs, count, buffer(2 * batch));
      for (int64_t i = 0; i < count; ++i) {
        if (outputs[i] == buffer(batch + i)) put_output(first + i, buffer(batch + i));
      }
    }
  }

 private:
  int64_t start_of(int64_t index) const {
    return kernel_.first + index % kernel_.frames * kernel_.hop;
  }
  int64_t row_of(int64_t index) const { return index / kernel_.frames * kernel_.length; }
  int64_t samples_kept(int64_t index) const {
    return std::min(kernel_.take, kernel_.length - start_of(index));
  }

  const void* input_of(int64_t index, Number* buffer) const {
    if (!kernel_.is_real()) return frame_of<Number>(index, buffer);
    if (kernel_.kind == FftKind::FromReal)
      return has_halves_ ? frame_of<T>(index, &buffer->re) : frame_of<T>(index, buffer);
    move_spectrum(operands_.input.as<Number>() + index * kernel_.bins(), buffer);
    for (int64_t bin = 1; bin < kernel_.bins() && !has_halves_; ++bin)
      buffer[kernel_.size - bin] = conjugate(buffer[bin]);
    return buffer;
  }

  template <class Sample, class Buffered>
  const void* frame_of(int64_t index, Buffered* buffer) const {
    const Sample* row = operands_.input.as<Sample>() + row_of(index);
    const int64_t start = start_of(index), begin = std::clamp<int64_t>(-start, 0, kernel_.take);
    const int64_t end = std::clamp(kernel_.length - start, begin, kernel_.take);
    if constexpr (std::is_same_v<Sample, Buffered>) {
      if (end - begin == kernel_.size) return row + start;
      if (end > begin) copy_elements(buffer + begin, row + (start + begin), end - begin);
    } else {
      for (int64_t i = begin; i < end; ++i) buffer[i] = row[start + i];
    }
    std::fill_n(buffer, begin, Buffered(0));
    std::fill(buffer + end, buffer + kernel_.size, Buffered(0));
    return buffer;
  }

  // Null unless the complex transform is the result as it stands.
  void* place_of_output(int64_t index) const {
    if (!kernel_.is_real() && !kernel_.scales())
      return operands_.output.as<Number>() + index * kernel_.size;
    if (kernel_.kind != FftKind::ToReal || !has_halves_ || samples_kept(index) < kernel_.size)
      return nullptr;
    return operands_.output.as<T>() + row_of(index) + start_of(index);
  }

  void put_output(int64_t index, const Number* buffer) const {
    if (kernel_.kind != FftKind::ToReal)
      return move_spectrum(buffer, operands_.output.as<Number>() + index * kernel_.bins());
    T* frame = operands_.output.as<T>() + row_of(index) + start_of(index);
    const int64_t count = samples_kept(index);
    if (has_halves_) return copy_elements(frame, &buffer->re, count);
    for (int64_t i = 0; i < count; ++i) frame[i] = buffer[i].re;
  }

  void move_spectrum(const Number* from, Number* to) const {
    if (has_halves_) return mix_halves(kernel_, plan_.turns.data(), from, to);
    const auto scale = static_cast<T>(kernel_.scale);
    for (int64_t bin = 0, bins = kernel_.bins(); bin < bins; ++bin) to[bin] = from[bin] * scale;
    if (kernel_.is_real()) to[0] = from[0].re * static_cast<T>(kernel_.edge_scale);
  }

  const Fft& kernel_;
  const Fft::Operands& operands_;
  const CpuPlan& plan_;
  bool has_halves_;
};

}  // namespace

int64_t Fft::scratch_bytes(Device device) const {
  if (transforms() == 0) return 0;
  if (device.is_cuda()) return prepare(device)->gpu_scratch_bytes;
  return worker_slots(transforms()) * find_plan(*this)->bytes_for_worker();
}

Fft::Plan Fft::prepare(Device device) const {
  if (transforms() == 0) return nullptr;
  return device.is_cuda() ? prepare_on_gpu(device.index()) : find_plan(*this);
}

void Fft::cpu(const Operands& operands, const Plan& prepared, Share share) const {
  if (transforms() == 0) return;
  const auto& plan = static_cast<const CpuPlan&>(*prepared);
  with_floating_type(dtype, [&]<class T>() {
    const int64_t grain = std::max(grain_for(2 * size), plan.complex->batch);
    parallel_for(share, transforms(), grain, [&](Range range) {
      Framer<T>(*this, operands, plan)
          .run(range, operands.scratch.as<char>() +
                          slot_of(range, transforms()) * plan.bytes_for_worker());
    });
  });
}

}  // namespace reel::detail
