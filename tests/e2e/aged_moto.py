"""moto, in which an instance of one image is old enough to repair. Its arguments are moto's."""

from moto.ec2.models import instances
from moto.server import main

OLD_IMAGE = "ami-01d01d01"


def launch_long_ago(self, backend, image_id, *arguments, launch=instances.Instance.__init__, **options):
    launch(self, backend, image_id, *arguments, **options)
    if image_id == OLD_IMAGE:
        self.launch_time = "2020-01-01T00:00:00.000Z"


if __name__ == "__main__":
    instances.Instance.__init__ = launch_long_ago
    main()
