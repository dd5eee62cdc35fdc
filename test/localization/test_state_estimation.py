"""Filtering and priors in a fixed frame, with ground-truth camera poses instead of TF."""

import copy

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from lcrst_tracker import Box, CameraModel, FrameInputs, Pipeline, RigidTransform, Roi
from lcrst_tracker.camera.rigid_transform import BODY_FROM_OPTICAL, quaternion_from_yaw
from lcrst_tracker.io.messages.camera_info import camera_model_from_msg
from lcrst_tracker.io.messages.depth import depth_image_from_msg
from lcrst_tracker.io.messages.images import FrameDecoder
from lcrst_tracker.io.recordings.base import Role
from lcrst_tracker.io.recordings.source import open_source
from lcrst_tracker.localization.kalman_filter import ConstantVelocityKalmanFilter
from lcrst_tracker.localization.pose_jumps import Continuity, PoseJumpDetector
from lcrst_tracker.localization.thumbnail import Thumbnail
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

CAMERA = CameraModel.from_fov(320, 240, np.radians(70))


def test_velocity_estimate_is_unbiased_and_within_its_covariance():
    rng, velocity, noise_std = np.random.default_rng(0), np.array([1.0, -0.4, 0]), 0.05
    covariance = noise_std**2 * np.eye(3)
    kalman_filter = ConstantVelocityKalmanFilter(0.0, np.zeros(3), covariance)
    z_scores = []
    for time in np.arange(1, 300) / 15:
        kalman_filter.update(time, velocity * time + rng.normal(0, noise_std, 3), covariance)
        state = kalman_filter.get_state()
        z_scores.append((state.velocity - velocity) / np.sqrt(state.covariance.diagonal()[3:]))
    assert 0.3 < np.std(z_scores) < 1
    assert np.abs(np.mean(z_scores, axis=0)).max() < 0.1


def test_state_is_an_immutable_snapshot():
    kalman_filter = ConstantVelocityKalmanFilter(0.0, np.zeros(3), np.eye(3))
    state = kalman_filter.get_state()
    kalman_filter.update(0.1, np.ones(3), np.eye(3))
    assert not state.position.any()
    assert not any(array.flags.writeable for array in state)


def test_camera_pose_keeps_the_target_through_rotations_that_otherwise_lose_it():
    rgbd_camera, target = RgbdCamera(CAMERA), Billboard(make_object_texture(0), 4.0, 0.0, 0.35)
    bases = [MobileBase(heading=heading) for heading in np.repeat([0, 0.25, -0.25, 0.25, -0.25], 3)]

    def count_tracked_frames(use_camera_pose):
        pipeline = Pipeline([Roi(rgbd_camera.project_billboard(bases[0], target))])
        tracked_count = 0
        for frame_number, base in enumerate(bases, 1):
            image, _ = rgbd_camera.render_images(base, [target])
            base_pose = RigidTransform.from_quaternion((0, 0, 0), quaternion_from_yaw(base.heading))
            camera_pose = base_pose.compose(BODY_FROM_OPTICAL) if use_camera_pose else None
            inputs = FrameInputs(image, 0.05 * frame_number, camera=CAMERA, camera_pose=camera_pose)
            (track,) = pipeline.process(inputs).tracks
            true_box = rgbd_camera.project_billboard(base, target)
            if track.estimate.seen and track.estimate.box.iou(true_box) > 0.6:
                tracked_count += 1
        return tracked_count

    assert count_tracked_frames(use_camera_pose=True) == len(bases)
    assert count_tracked_frames(use_camera_pose=False) < len(bases)


def read_tum_inputs(directory, first_index):
    """Yield the inputs of each frame, with the camera pose interpolated from motion capture."""
    recorded_messages = list(open_source(directory).iter_messages())
    camera_infos, images, depths = (
        [recorded.message for recorded in recorded_messages if recorded.role is role][first_index:]
        for role in (Role.CAMERA_INFO, Role.IMAGE, Role.DEPTH)
    )
    camera = camera_model_from_msg(camera_infos[0], rectified=False)
    times, translations, quaternions = np.hsplit(np.loadtxt(directory / "camera_poses.txt"), [1, 4])
    times = times.ravel()
    interpolate_rotation = Slerp(times, Rotation.from_quat(quaternions))
    for image, depth in zip(images, depths, strict=True):
        frame = FrameDecoder().make_frame(image)
        camera_pose = RigidTransform.from_quaternion(
            [np.interp(frame.seconds, times, coordinates) for coordinates in translations.T],
            interpolate_rotation(frame.seconds).as_quat(),
        )
        yield FrameInputs(
            frame, depth=[depth_image_from_msg(depth)], camera=camera, camera_pose=camera_pose
        )


def test_real_book_keeps_its_position_while_the_camera_rotates(data):
    """The book leaves at the right edge, where the sensor gives no depth, and returns."""
    indices_with_depth = {*range(21), *range(33, 40)}
    pipeline, positions = Pipeline([Roi(Box(57, 163, 100, 95))]), {}
    for index, inputs in enumerate(read_tum_inputs(data / "rgbd" / "tum_fr1_rpy", first_index=20)):
        for target in pipeline.process(inputs).localized_targets.values():
            positions[index] = target.measurement.position
    errors = np.linalg.norm(np.subtract(list(positions.values()), positions[0]), axis=1)
    localized_count = len(indices_with_depth & positions.keys())
    print(
        f"\n{localized_count} of {len(indices_with_depth)} frames localized; "
        f"median error {np.median(errors):.3f} m, maximum {errors.max():.3f} m"
    )
    assert localized_count >= 26
    assert np.median(errors) <= 0.06
    assert errors.max() <= 0.25
    assert pipeline.get_range_status().pose_jump_count == 0


def test_real_fast_rotation_is_continuous_and_every_added_yaw_jump_is_detected(data):
    all_inputs = list(read_tum_inputs(data / "rgbd" / "tum_fr1_rpy", first_index=0))
    yaw_jump = RigidTransform.from_quaternion((0, 0, 0), quaternion_from_yaw(0.25))
    detector = PoseJumpDetector()
    for index, inputs in enumerate(all_inputs):
        seconds, pose = inputs.image.seconds, inputs.camera_pose
        thumbnail = Thumbnail(inputs.image.image, inputs.camera, inputs.depth[0], [])
        if index >= 2:
            jumped_pose = pose._replace(rotation=yaw_jump.rotation @ pose.rotation)
            check = copy.deepcopy(detector).check_pose(seconds, jumped_pose, thumbnail)
            assert check.continuity is Continuity.FRAME_JUMP
        assert detector.check_pose(seconds, pose, thumbnail).continuity is Continuity.CONTINUOUS
