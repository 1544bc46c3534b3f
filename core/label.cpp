#include "core/label.h"

#include <reel/core/label.h>

#include "core/scope_stack.h"

namespace reel {
namespace {

struct OpenLabel {
  std::string name;  // empty for a resumed one
  detail::LabelPath path;
};

thread_local detail::ScopeStack<OpenLabel> open_labels;

detail::LabelPath nested(const detail::LabelPath& outer, const std::string& name) {
  return std::make_shared<const std::string>(outer ? *outer + '/' + name : name);
}

void close_label(const void* owner) {
  auto* scopes = open_labels.scopes();
  const bool is_innermost = scopes == nullptr || scopes->back().first == owner;
  open_labels.close(owner);
  if (is_innermost) return;
  detail::LabelPath outer;
  for (auto& [_, label] : *scopes) {
    if (!label.name.empty()) label.path = nested(outer, label.name);
    outer = label.path;
  }
}

}  // namespace

Label::Label(std::string name) {
  if (name.empty()) return;
  detail::LabelPath path = nested(detail::current_label(), name);
  open_labels.open(this, {std::move(name), std::move(path)});
}

Label::~Label() { close_label(this); }

namespace detail {

LabelPath current_label() {
  const auto* scopes = open_labels.scopes();
  return scopes != nullptr ? scopes->back().second.path : nullptr;
}

ResumedLabel::ResumedLabel(const LabelPath& path) {
  if (path) open_labels.open(this, {{}, path});
}

ResumedLabel::~ResumedLabel() { close_label(this); }

std::string with_label(std::string message, const LabelPath& path) {
  constexpr const char* kOpening = " [in ";
  if (!path || message.find(kOpening) != std::string::npos) return message;
  return message.append(kOpening).append(*path).append("]");
}

}  // namespace detail
}  // namespace reel
