// Only the expressions that the recipe has to mend.
out[i] = static_cast<T>(i);
input_fp64[i] = static_cast<double>(i);
std::reduce(input_fp64.begin(), input_fp64.end(), 0, std::plus<double>());
