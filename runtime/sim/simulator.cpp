#include "runtime/sim/simulator.h"

#include <tilewright/error.h>

namespace tw::sim {

static DeviceError unfinished() { return DeviceError("the simulator cannot run PTX yet"); }

Module Module::parse(std::string_view ptx, std::string_view name) { throw unfinished(); }
const std::string& Module::target() const { throw unfinished(); }
const std::vector<Entry>& Module::entries() const { throw unfinished(); }
const Entry& Module::entry(std::string_view name) const { throw unfinished(); }
void Module::launch(std::string_view entry, const Launch& launch, const Options& options) const { throw unfinished(); }
uint32_t max_shared_bytes(int capability) { return (capability >= 90 ? 227 : 163) * 1024; }

}  // namespace tw::sim
