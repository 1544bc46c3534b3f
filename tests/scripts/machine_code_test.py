"""The compiler has kept the library's rounding. Usage: machine_code_test.py LIBRARY"""

import re
import subprocess
import sys

# GCC 12 joins products with alternating sums, as in a complex product, despite -ffp-contract=off.
# A vector loop then rounds otherwise than its tail. No source asks for these instructions.
listing = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", sys.argv[1]], text=True)
functions = listing.split("\n\n")
assert len(functions) > 1000
fused = [each.partition("\n")[0] for each in functions if re.search("vfm(addsub|subadd)", each)]
assert not fused, "Pass their products through unfused():\n" + "\n".join(fused)
