import argparse
import subprocess

parser = argparse.ArgumentParser()
parser.add_argument("-s", "--src-dir", required=True)
parser.add_argument("-o", "--obj-dir", required=True)
parser.add_argument("-j", "--build-parallelism", type=int, required=True)
args = parser.parse_args()
subprocess.check_call(["cmake", "--build", args.obj_dir, "--", "install", "-j", str(args.build_parallelism)])
