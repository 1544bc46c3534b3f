// The instructions of a cell's loop. A narrow cell is one long chain of them, so each hands its
// result to the next in a register, and only the others wait for memory.
#include "kernels/array/scan/cpu_plan.h"

#define HWY_TARGET_INCLUDE "kernels/array/scan/cpu_steps.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/exponentials-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Held = CellLoops::Held;
using AnyTask = void (*)();

// A cell whose values all fit the shortest vectors is quicker with those.
constexpr int64_t kLongest = hn::MaxLanes(hn::ScalableTag<float>()) * sizeof(float),
                  kShortest = std::min<int64_t>(16, kLongest);
template <class T, int64_t kBytes>
using Tag = hn::CappedTag<T, std::max<size_t>(1, kBytes / sizeof(T))>;
// Of any dtype.
template <int64_t kBytes>
using Bits = hn::Vec<Tag<float, kBytes>>;
template <int64_t kBytes>
using Task = void (*)(const CellTask* task, char* memory, int64_t t, Bits<kBytes> held);

// Each task jumps to the next, which the processor predicts better than calls from one loop.
template <int64_t kBytes>
HWY_INLINE void go_on(const CellTask* task, char* memory, int64_t t, Bits<kBytes> held) {
  reinterpret_cast<Task<kBytes>>(task[1].run)(task + 1, memory, t, held);
}

template <class T>
HWY_INLINE T* address_of(CellPlace place, char* memory, int64_t t) {
  return reinterpret_cast<T*>(memory + place.offset + t * place.stride);
}

template <int64_t kBytes, bool kIsOneVector>
void copy_task(const CellTask* task, char* memory, int64_t t, Bits<kBytes> held) {
  char *to = address_of<char>(task->out, memory, t),
       *from = address_of<char>(task->first, memory, t);
  for (int64_t i = 0, end = kIsOneVector ? 1 : task->bytes; i < end; i += kBytes) {
    REEL_KEEP_POINTER(to);  // or this would become a call
    std::memcpy(to + i, from + i, kBytes);
  }
  go_on<kBytes>(task, memory, t, held);
}

template <int64_t kBytes>
void stop_task(const CellTask* /*task*/, char* /*memory*/, int64_t /*t*/, Bits<kBytes> /*held*/) {}

#if HWY_TARGET != HWY_SCALAR

// clang-format off
#define REEL_QUICK(Function, ...) \
  template <class D, class V> HWY_INLINE V quick(fn::Function, [[maybe_unused]] D d, V a, [[maybe_unused]] V b) { return __VA_ARGS__; }
REEL_QUICK(Add, hn::Add(a, b))
REEL_QUICK(Subtract, hn::Sub(a, b))
REEL_QUICK(Multiply, hn::Mul(a, b))
REEL_QUICK(Divide, hn::Div(a, b))
REEL_QUICK(Negate, hn::Neg(a))
REEL_QUICK(Square, hn::Mul(a, a))
REEL_QUICK(Abs, hn::Abs(a))
REEL_QUICK(Relu, hn::IfThenZeroElse(hn::Lt(a, hn::Zero(d)), a))
REEL_QUICK(Maximum, hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b))
REEL_QUICK(Minimum, hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b))
REEL_QUICK(Chain, hn::IfThenZeroElse(hn::Eq(a, hn::Zero(d)), hn::Mul(a, b)))
REEL_QUICK(NumeratorGradient, hn::IfThenZeroElse(hn::Eq(a, hn::Zero(d)), hn::Div(a, b)))
REEL_QUICK(Exp, math::exp(d, a))
REEL_QUICK(Tanh, math::tanh(d, a))
REEL_QUICK(Sigmoid, math::sigmoid(d, a))
#undef REEL_QUICK
// clang-format on
using QuickFunctions =
    FunctionList<fn::Add, fn::Subtract, fn::Multiply, fn::Divide, fn::Negate, fn::Square, fn::Abs,
                 fn::Relu, fn::Maximum, fn::Minimum, fn::Chain, fn::NumeratorGradient, fn::Exp,
                 fn::Tanh, fn::Sigmoid>;

template <int64_t kBytes, class Function, class T, Held kHeld>
void narrow_task(const CellTask* task, char* memory, int64_t t, Bits<kBytes> held) {
  const Tag<T, kBytes> d;
  const auto a = kHeld == Held::First ? hn::BitCast(d, held)
                                      : hn::LoadU(d, address_of<T>(task->first, memory, t));
  const auto b = kHeld == Held::Second ? hn::BitCast(d, held)
                                       : hn::LoadU(d, address_of<T>(task->second, memory, t));
  const auto result = quick(Function(), d, a, b);
  hn::StoreU(result, d, address_of<T>(task->out, memory, t));
  go_on<kBytes>(task, memory, t, hn::BitCast(Tag<float, kBytes>(), result));
}

template <int64_t kBytes, class Function, class T>
void wide_task(const CellTask* task, char* memory, int64_t t, Bits<kBytes> held) {
  const Tag<T, kBytes> d;
  const T *a = address_of<T>(task->first, memory, t), *b = address_of<T>(task->second, memory, t);
  T* result = address_of<T>(task->out, memory, t);
  for (size_t i = 0, count = task->bytes / sizeof(T); i < count; i += hn::MaxLanes(d))
    hn::StoreU(quick(Function(), d, hn::LoadU(d, a + i), hn::LoadU(d, b + i)), d, result + i);
  go_on<kBytes>(task, memory, t, held);
}

template <int64_t kBytes, class T, class... Functions>
Task<kBytes> quick_task(FunctionList<Functions...> /*list*/, int function, int64_t bytes,
                        Held held) {
  constexpr int kNumbers[] = {MapFunctions::index_of<Functions>()...};
  const int64_t place = std::ranges::find(kNumbers, function) - kNumbers;
  if (place == std::ssize(kNumbers)) return nullptr;
  if constexpr (kBytes == kLongest) {
    if (bytes > kBytes) return std::array{wide_task<kBytes, Functions, T>...}[place];
  }
  constexpr Task<kBytes> kTasks[][3] = {{narrow_task<kBytes, Functions, T, Held::Neither>,
                                         narrow_task<kBytes, Functions, T, Held::First>,
                                         narrow_task<kBytes, Functions, T, Held::Second>}...};
  return kTasks[place][static_cast<int>(held)];
}

#endif

template <int64_t kBytes>
AnyTask find_task(int function, [[maybe_unused]] DType dtype, int64_t bytes,
                  [[maybe_unused]] Held held) {
  Task<kBytes> task = nullptr;
#if HWY_TARGET != HWY_SCALAR
  if (dtype == DType::Float32)
    task = quick_task<kBytes, float>(QuickFunctions(), function, bytes, held);
  if (dtype == DType::Float64)
    task = quick_task<kBytes, double>(QuickFunctions(), function, bytes, held);
#endif
  if (function == CellLoops::kCopy)
    task = bytes > kBytes ? copy_task<kBytes, false> : copy_task<kBytes, true>;
  if (function == CellLoops::kStop) task = stop_task<kBytes>;
  return reinterpret_cast<AnyTask>(task);
}

// Compilers leave this out after a function that takes a vector, as tasks do. Code that was built
// for SSE would then stall at its first vector instruction.
HWY_INLINE void leave_wide_vectors() {
#if HWY_TARGET <= HWY_AVX2
  _mm256_zeroupper();
#endif
}

template <int64_t kBytes>
void run_tasks(const CellPlan& plan, char* memory, int64_t steps, CellLoops::Other other,
               const void* context) {
  for (int64_t t = 0; t < steps; ++t) {
    for (const int64_t first : plan.first_tasks) {
      const CellTask& task = plan.tasks[first];
      if (task.run == nullptr) {
        leave_wide_vectors();
        other(context, task.value, t);
      } else {
        reinterpret_cast<Task<kBytes>>(task.run)(&task, memory, t, hn::Zero(Tag<float, kBytes>()));
      }
    }
  }
  leave_wide_vectors();
}

// Returns whether a result is NaN.
template <class T, int kRows, int kVectors>
HWY_INLINE bool multiply_tile(const SmallProduct& product, int64_t row, int64_t column) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t inner = product.inner, a_row = product.a_row, a_step = product.a_step;
  const T *a = static_cast<const T*>(product.a) + row * a_row,
          *b = static_cast<const T*>(product.b) + column;
  hn::Vec<decltype(d)> sums[kRows][kVectors], right[kVectors];
  REEL_SIMD_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
  for (int64_t left = product.length; left > 0; --left, a += a_step, b += inner) {
    REEL_SIMD_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      auto loaded = hn::LoadU(d, b + v * kLanes);
      REEL_KEEP_IN_REGISTER(loaded);  // an element of an array would also be stored
      right[v] = loaded;
    }
    REEL_SIMD_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      auto& sum = sums[i / kVectors][i % kVectors];
      sum = hn::MulAdd(hn::Set(d, a[i / kVectors * a_row]), right[i % kVectors], sum);
    }
  }
  T* c = static_cast<T*>(product.c) + row * inner + column;
  auto total = hn::Zero(d);
  REEL_SIMD_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    hn::StoreU(sums[i / kVectors][i % kVectors], d,
               c + i / kVectors * inner + i % kVectors * kLanes);
    total = hn::Add(total, sums[i / kVectors][i % kVectors]);
  }
  return !hn::AllFalse(d,
                       hn::And(hn::IsNaN(total), hn::FirstN(d, std::min(kLanes, inner - column))));
}

template <class T, int kVectors>
HWY_NOINLINE bool multiply_strip(const SmallProduct& product, int64_t column) {
  constexpr int kRows = kVectors == 1 ? 8 : 4;
  bool has_nan = false;
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows)
    has_nan |= multiply_tile<T, kRows, kVectors>(product, row, column);
  for (; kRows > 4 && row + 4 <= product.rows; row += 4)
    has_nan |= multiply_tile<T, 4, kVectors>(product, row, column);
  for (; row < product.rows; ++row) has_nan |= multiply_tile<T, 1, kVectors>(product, row, column);
  return has_nan;
}

template <class T>
void multiply_as(const SmallProduct& product, CellValue::Gradient gradient) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  constexpr int kWidest = REEL_HAS_MANY_REGISTERS ? 4 : 2;
  // A row's last vector runs over into the next row, so it is stored first.
  const int64_t whole = product.inner / kLanes * kLanes;
  bool has_nan = whole < product.inner && multiply_strip<T, 1>(product, whole);
  int64_t column = 0;
  for (; column + kWidest * kLanes <= whole; column += kWidest * kLanes)
    has_nan |= multiply_strip<T, kWidest>(product, column);
  for (; column + 2 * kLanes <= whole; column += 2 * kLanes)
    has_nan |= multiply_strip<T, 2>(product, column);
  if (column < whole) has_nan |= multiply_strip<T, 1>(product, column);
  if (!has_nan || gradient == CellValue::Gradient::Neither) return;
  rechain(static_cast<T*>(product.c), 0, product.rows * product.inner, [&](int64_t index) {
    T total = 0;
    for (int64_t k = 0; k < product.length && !is_nan(total); ++k) {
      const T a = static_cast<const T*>(
          product.a)[index / product.inner * product.a_row + k * product.a_step];
      const T b = static_cast<const T*>(product.b)[k * product.inner + index % product.inner];
      total += gradient == CellValue::Gradient::First ? chain(a, b) : chain(b, a);
    }
    return total;
  });
}

void multiply(const SmallProduct& product, DType dtype, CellValue::Gradient gradient) {
  (dtype == DType::Float32 ? multiply_as<float> : multiply_as<double>)(product, gradient);
}

}  // namespace

CellLoops cell_loops(int64_t widest_bytes) {
  if (widest_bytes <= kShortest)
    return {kShortest, find_task<kShortest>, run_tasks<kShortest>, multiply};
  return {kLongest, find_task<kLongest>, run_tasks<kLongest>, multiply};
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(cell_loops);

CellLoops find_cell_loops(int64_t widest_bytes) {
  return HWY_DYNAMIC_DISPATCH(cell_loops)(widest_bytes);
}

}  // namespace reel::detail
#endif
