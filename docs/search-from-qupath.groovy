// Searches SlideScout for the selected annotation, and opens the results in your browser.
// For QuPath 0.5 or later. Set these two from the address that `slidescout serve` prints.
def address = 'http://127.0.0.1:8501'
def secret = System.getenv('SLIDESCOUT_PASSWORD') ?: 'the token or password'

import com.google.gson.Gson
import java.awt.Color
import java.awt.image.BufferedImage
import javax.imageio.ImageIO
import qupath.lib.gui.tools.GuiTools
import qupath.lib.regions.RegionRequest

def roi = getSelectedROI()
if (roi == null || !roi.isArea())
    throw new IllegalStateException('Select an annotation that encloses some tissue.')

// The pixels are sent, so the slide need not be in the archive. Beyond the outline is blank glass.
def server = getCurrentServer()
double downsample = Math.max(1d, Math.max(roi.getBoundsWidth(), roi.getBoundsHeight()) / 1024d)
def request = RegionRequest.createInstance(server.getPath(), downsample, roi)
def pixels = server.readRegion(request)
def picture = new BufferedImage(pixels.getWidth(), pixels.getHeight(), BufferedImage.TYPE_INT_RGB)
def pen = picture.createGraphics()
pen.setColor(new Color(240, 240, 240))
pen.fillRect(0, 0, picture.getWidth(), picture.getHeight())
def unscaled = pen.getTransform()
pen.scale(1 / downsample, 1 / downsample)
pen.translate(-request.getX(), -request.getY())
pen.clip(roi.getShape())
pen.setTransform(unscaled)
pen.drawImage(pixels, 0, 0, null)
pen.dispose()

def fields = [keep: 'true']
def calibration = server.getPixelCalibration()
if (calibration.hasPixelSizeMicrons())
    fields.mpp = calibration.getAveragedPixelSizeMicrons() * downsample

def boundary = UUID.randomUUID().toString()
def part = "--$boundary\r\nContent-Disposition: form-data; name="
def body = new ByteArrayOutputStream()
fields.each { name, value -> body << "$part\"$name\"\r\n\r\n$value\r\n".bytes }
body << "$part\"image\"; filename=\"Annotation from QuPath\"\r\n\r\n".bytes
ImageIO.write(picture, 'png', body)
body << "\r\n--$boundary--\r\n".bytes

def connection = URI.create("$address/api/v1/search").toURL().openConnection()
connection.setDoOutput(true)
connection.setRequestProperty('Authorization', "Bearer $secret")
connection.setRequestProperty('Content-Type', "multipart/form-data; boundary=$boundary")
connection.getOutputStream().withStream { body.writeTo(it) }
boolean found = connection.getResponseCode() == 200
def text = (found ? connection.getInputStream() : connection.getErrorStream()).getText('UTF-8')
def reply = new Gson().fromJson(text, Map)
if (!found)
    throw new IllegalStateException("SlideScout: $reply.error")

println "${reply.hits.size()} hits: $reply.url"
GuiTools.browseURI(URI.create(reply.url))
