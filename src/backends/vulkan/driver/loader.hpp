#pragma once

#include <vulkan/vulkan.h>

#include "platform/late_function.hpp"

namespace offramp::vulkan {

/// Throws a DeviceError that says what to install if the system has none.
const SharedLibrary& loader();

OFFRAMP_LATE_FUNCTION(vkAllocateCommandBuffers);
OFFRAMP_LATE_FUNCTION(vkAllocateMemory);
OFFRAMP_LATE_FUNCTION(vkBeginCommandBuffer);
OFFRAMP_LATE_FUNCTION(vkBindBufferMemory);
OFFRAMP_LATE_FUNCTION(vkCmdBindPipeline);
OFFRAMP_LATE_FUNCTION(vkCmdCopyBuffer);
OFFRAMP_LATE_FUNCTION(vkCmdDispatch);
OFFRAMP_LATE_FUNCTION(vkCmdPipelineBarrier);
OFFRAMP_LATE_FUNCTION(vkCmdPushConstants);
OFFRAMP_LATE_FUNCTION(vkCmdResetQueryPool);
OFFRAMP_LATE_FUNCTION(vkCmdWriteTimestamp);
OFFRAMP_LATE_FUNCTION(vkCreateBuffer);
OFFRAMP_LATE_FUNCTION(vkCreateCommandPool);
OFFRAMP_LATE_FUNCTION(vkCreateComputePipelines);
OFFRAMP_LATE_FUNCTION(vkCreateDevice);
OFFRAMP_LATE_FUNCTION(vkCreateFence);
OFFRAMP_LATE_FUNCTION(vkCreateInstance);
OFFRAMP_LATE_FUNCTION(vkCreatePipelineCache);
OFFRAMP_LATE_FUNCTION(vkCreatePipelineLayout);
OFFRAMP_LATE_FUNCTION(vkCreateQueryPool);
OFFRAMP_LATE_FUNCTION(vkCreateSemaphore);
OFFRAMP_LATE_FUNCTION(vkCreateShaderModule);
OFFRAMP_LATE_FUNCTION(vkDestroyBuffer);
OFFRAMP_LATE_FUNCTION(vkDestroyCommandPool);
OFFRAMP_LATE_FUNCTION(vkDestroyDevice);
OFFRAMP_LATE_FUNCTION(vkDestroyFence);
OFFRAMP_LATE_FUNCTION(vkDestroyPipeline);
OFFRAMP_LATE_FUNCTION(vkDestroyPipelineCache);
OFFRAMP_LATE_FUNCTION(vkDestroyPipelineLayout);
OFFRAMP_LATE_FUNCTION(vkDestroyQueryPool);
OFFRAMP_LATE_FUNCTION(vkDestroySemaphore);
OFFRAMP_LATE_FUNCTION(vkDestroyShaderModule);
OFFRAMP_LATE_FUNCTION(vkEndCommandBuffer);
OFFRAMP_LATE_FUNCTION(vkEnumerateDeviceExtensionProperties);
OFFRAMP_LATE_FUNCTION(vkEnumeratePhysicalDevices);
OFFRAMP_LATE_FUNCTION(vkFreeCommandBuffers);
OFFRAMP_LATE_FUNCTION(vkFreeMemory);
OFFRAMP_LATE_FUNCTION(vkGetBufferDeviceAddress);
OFFRAMP_LATE_FUNCTION(vkGetBufferMemoryRequirements);
OFFRAMP_LATE_FUNCTION(vkGetDeviceQueue);
OFFRAMP_LATE_FUNCTION(vkGetInstanceProcAddr);
OFFRAMP_LATE_FUNCTION(vkGetPhysicalDeviceFeatures2);
OFFRAMP_LATE_FUNCTION(vkGetPhysicalDeviceMemoryProperties);
OFFRAMP_LATE_FUNCTION(vkGetPhysicalDeviceProperties);
OFFRAMP_LATE_FUNCTION(vkGetPhysicalDeviceProperties2);
OFFRAMP_LATE_FUNCTION(vkGetPhysicalDeviceQueueFamilyProperties);
OFFRAMP_LATE_FUNCTION(vkGetPipelineCacheData);
OFFRAMP_LATE_FUNCTION(vkGetQueryPoolResults);
OFFRAMP_LATE_FUNCTION(vkGetSemaphoreCounterValue);
OFFRAMP_LATE_FUNCTION(vkMapMemory);
OFFRAMP_LATE_FUNCTION(vkQueueSubmit);
OFFRAMP_LATE_FUNCTION(vkWaitSemaphores);

}  // namespace offramp::vulkan
