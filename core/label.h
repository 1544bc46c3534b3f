#pragma once

#include <memory>
#include <string>

namespace reel::detail {

/// The names of nested Labels, joined. Null for none.
using LabelPath = std::shared_ptr<const std::string>;

LabelPath current_label();

/// Puts an earlier path in place of this thread's while it lives, as for an op's gradient.
class ResumedLabel {
 public:
  explicit ResumedLabel(const LabelPath& path);
  ResumedLabel(const ResumedLabel&) = delete;
  ResumedLabel& operator=(const ResumedLabel&) = delete;
  ~ResumedLabel();
};

/// An error's message, which then says where it came up, unless it does already.
std::string with_label(std::string message, const LabelPath& path = current_label());

}  // namespace reel::detail
