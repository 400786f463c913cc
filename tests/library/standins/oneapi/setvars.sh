root=$(dirname "${BASH_SOURCE[0]}")
export CMPLR_ROOT=$root/compiler MKLROOT=$root/mkl DNNLROOT=$root/dnnl TBBROOT=$root/tbb
export PATH=$CMPLR_ROOT/bin:$PATH LD_LIBRARY_PATH=$CMPLR_ROOT/lib:$DNNLROOT/lib
