#pragma once

#include <CL/cl.h>

#include "platform/late_function.hpp"

namespace offramp::opencl {

/// Throws a DeviceError that says what to install if the system has none.
const SharedLibrary& loader();

OFFRAMP_LATE_FUNCTION(clBuildProgram);
OFFRAMP_LATE_FUNCTION(clCreateBuffer);
OFFRAMP_LATE_FUNCTION(clCreateCommandQueue);
OFFRAMP_LATE_FUNCTION(clCreateContext);
OFFRAMP_LATE_FUNCTION(clCreateKernel);
OFFRAMP_LATE_FUNCTION(clCreateProgramWithBinary);
OFFRAMP_LATE_FUNCTION(clCreateProgramWithSource);
OFFRAMP_LATE_FUNCTION(clEnqueueCopyBuffer);
OFFRAMP_LATE_FUNCTION(clEnqueueNDRangeKernel);
OFFRAMP_LATE_FUNCTION(clEnqueueReadBuffer);
OFFRAMP_LATE_FUNCTION(clEnqueueWriteBuffer);
OFFRAMP_LATE_FUNCTION(clFinish);
OFFRAMP_LATE_FUNCTION(clFlush);
OFFRAMP_LATE_FUNCTION(clGetDeviceIDs);
OFFRAMP_LATE_FUNCTION(clGetDeviceInfo);
OFFRAMP_LATE_FUNCTION(clGetEventInfo);
OFFRAMP_LATE_FUNCTION(clGetEventProfilingInfo);
OFFRAMP_LATE_FUNCTION(clGetKernelWorkGroupInfo);
OFFRAMP_LATE_FUNCTION(clGetPlatformIDs);
OFFRAMP_LATE_FUNCTION(clGetPlatformInfo);
OFFRAMP_LATE_FUNCTION(clGetProgramBuildInfo);
OFFRAMP_LATE_FUNCTION(clGetProgramInfo);
OFFRAMP_LATE_FUNCTION(clReleaseCommandQueue);
OFFRAMP_LATE_FUNCTION(clReleaseContext);
OFFRAMP_LATE_FUNCTION(clReleaseEvent);
OFFRAMP_LATE_FUNCTION(clReleaseKernel);
OFFRAMP_LATE_FUNCTION(clReleaseMemObject);
OFFRAMP_LATE_FUNCTION(clReleaseProgram);
OFFRAMP_LATE_FUNCTION(clSetKernelArg);

}  // namespace offramp::opencl
