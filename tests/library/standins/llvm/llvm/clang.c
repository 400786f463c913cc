#include <stdio.h>

int main(void) { printf("DPC++ stand-in, assertions %s\n", ASSERTIONS ? "on" : "off"); }
