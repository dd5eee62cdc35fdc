"""Drawing boxes on images, and selecting boxes with the mouse."""
