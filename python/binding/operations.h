// The ops that Python calls, all in one form, so that one function gives any of their derivatives.
#pragma once

#include <reel/reel.h>

#include <string_view>

namespace reel::python {

struct Call {
  Tensors tensors;  // undefined where one is left out
  std::vector<double> options;

  const Tensor& operator[](size_t index) const { return tensors.at(index); }
  double number(size_t index) const { return options.at(index); }
  int64_t whole(size_t index) const;
  bool flag(size_t index) const { return number(index) != 0; }
  template <class Enum>
  Enum choice(size_t index) const {
    return static_cast<Enum>(whole(index));
  }
};

using Operation = Tensors (*)(const Call&);
Operation find_operation(std::string_view name);

/// Puts each of `given` in the place of a bit of the mask, with empty values between.
template <class Value>
std::vector<Value> spread(const std::vector<Value>& given, int64_t mask) {
  constexpr size_t kMostTensors = 6;
  std::vector<Value> all(kMostTensors);
  for (size_t place = 0, next = 0; place < kMostTensors; ++place) {
    if ((mask >> place & 1) != 0) all[place] = given.at(next++);
  }
  return all;
}

/// A section [6] of one of torchaudio's biquads, from its frequency, Q and gain.
Tensors torchaudio_section(const Call& call);

}  // namespace reel::python
