// Puts the plug-in, a fitted model and their description together as an LV2 bundle.
#include <iomanip>
#include <sstream>

#include "common/program.h"
#include "common/text_file.h"
#include "ladder.h"

namespace {

struct Arguments {
  std::filesystem::path model = "out/ladder.safetensors", out = "out";
};

std::string description(const LadderSettings& fitted, const std::string& binary) {
  std::ostringstream text;
  text << std::setprecision(9) << std::showpoint
       << R"(@prefix doap: <http://usefulinc.com/ns/doap#> .
@prefix lv2: <http://lv2plug.in/ns/lv2core#> .
@prefix props: <http://lv2plug.in/ns/ext/port-props#> .
@prefix units: <http://lv2plug.in/ns/extensions/units#> .

<urn:reel:ladder> a lv2:Plugin, lv2:LowpassPlugin ;
  doap:name "reel ladder" ;
  lv2:optionalFeature lv2:hardRTCapable ;
  lv2:binary <)"
       << binary << R"(> ;
  lv2:port [ a lv2:AudioPort, lv2:InputPort ; lv2:index 0 ; lv2:symbol "in" ; lv2:name "In" ] ,
    [ a lv2:AudioPort, lv2:OutputPort ; lv2:index 1 ; lv2:symbol "out" ; lv2:name "Out" ])";
  int index = 2;
  const auto add_knob = [&](const char* symbol, const char* name, double value, double lowest,
                            double highest, const char* more) {
    text << " ,\n    [ a lv2:ControlPort, lv2:InputPort ; lv2:index " << index++
         << " ; lv2:symbol \"" << symbol << "\" ; lv2:name \"" << name << "\" ;\n      lv2:default "
         << value << " ; lv2:minimum " << std::min(lowest, value) << " ; lv2:maximum "
         << std::max(highest, value) << more << " ]";
  };
  add_knob("drive", "Drive", fitted.drive, 0, std::max(10.0, 4 * fitted.drive), "");
  add_knob("cutoff", "Cutoff", fitted.hertz, 20, 20000,
           " ;\n      units:unit units:hz ; lv2:portProperty props:logarithmic");
  add_knob("resonance", "Resonance", fitted.resonance, 0, 4, "");
  return text.str() + " .\n";
}

void make_bundle(const Arguments& arguments) {
  const LadderSettings fitted = load_ladder(arguments.model);
  const std::filesystem::path binary = PLUGIN_PATH, bundle = arguments.out / "reel-ladder.lv2";
  std::filesystem::create_directories(bundle);
  // By renaming, since a host may have the old one loaded.
  std::filesystem::copy_file(binary, bundle / "new",
                             std::filesystem::copy_options::overwrite_existing);
  std::filesystem::rename(bundle / "new", bundle / binary.filename());
  reel::save_safetensors(bundle / "ladder.safetensors", reel::load_safetensors(arguments.model));
  save_text(bundle / "manifest.ttl", description(fitted, binary.filename().string()));
  std::cout << "wrote " << bundle.string() << ", with the URI urn:reel:ladder\n";
}

void declare(CommandLine& line, Arguments& arguments) {
  line.allow({"--model", arguments.model, "What fit_ladder has saved"});
  line.allow({"--out", arguments.out, "The folder for the bundle"});
}

}  // namespace

int main(int argc, char** argv) {
  return run_program(argc, argv, "Makes an LV2 plug-in of a fitted ladder filter.", declare,
                     make_bundle);
}
