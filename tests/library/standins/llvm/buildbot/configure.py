import argparse
import subprocess

parser = argparse.ArgumentParser()
parser.add_argument("-s", "--src-dir", required=True)
parser.add_argument("-o", "--obj-dir", required=True)
parser.add_argument("--no-assertions", action="store_true")
args = parser.parse_args()
options = ["-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_INSTALL_PREFIX={args.obj_dir}/install"]
options += [f"-DASSERTIONS={int(not args.no_assertions)}"]
subprocess.check_call(["cmake", "-G", "Ninja", *options, "-S", f"{args.src_dir}/llvm", "-B", args.obj_dir])
