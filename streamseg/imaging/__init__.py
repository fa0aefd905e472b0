"""Image operations: downscaling, letterbox detection, masks, HOG and JPEG encoding."""
